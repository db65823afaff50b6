"""Gathering what a run's report shows."""

import html
import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from homelearn.core.files import write_whole
from homelearn.core.method import Step
from homelearn.core.results import Blocks, Result
from homelearn.data.cache import PixelCache, has_cache
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.errors import HomelearnError
from homelearn.fitting.sample import Holdout, Sample
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.reports.page import render_page
from homelearn.reports.pictures import Thumbnails
from homelearn.reports.verdict import judge
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.tasks.audit import auditing
from homelearn.tasks.health import collapse, retrieval_accuracy
from homelearn.tasks.neighbours import map_points, neighbourhoods
from homelearn.tasks.scores import score
from homelearn.training.batches import ImageBatches

VIEWED_IMAGES, VIEWS_AN_IMAGE = 6, 5
# A report comes with every run, so its audit is smaller than the command's.
AUDITED_ROWS, AUDITED_FEATURES = 500, 48
THUMBNAIL_SIZE = 96
SOUGHT_VIEWS = 128


class Report(Result):
    path: str
    verdict: str
    reasons: list[str]

    def blocks(self) -> Blocks:
        return [f"{self.verdict}. {' '.join(self.reasons)}", f"See {self.path}"]

    def _repr_html_(self) -> str:
        page = html.escape(Path(self.path).read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" width="100%" height="700"></iframe>'


def raw_pixels(manifest: Manifest, most_side: int = 32) -> Encoder:
    """The baseline whose features are an image's pixels, about 3,000 at most."""
    own, bands = manifest.encoder.preprocessing, manifest.encoder.preprocessing.channels
    size = min(manifest.layout.size, most_side, math.isqrt(3 * 32 * 32 // bands))
    plain = Preprocessing(size, bands, own.ranges, (0.0,) * bands, (1.0,) * bands)
    return Encoder(EncoderSpec(plain, ModuleBackbone(), width=bands * size**2), nn.Flatten())


def write_report(run: Run, device: str = "auto", final: bool = False) -> Report:
    """A finished run keeps its findings, as its decoded images are dropped."""
    manifest = run.manifest()
    if manifest.finished:
        findings = json.loads(run.findings_file.read_bytes())
    elif not has_cache(run.cache_folder) or PixelCache(run.cache_folder).digest != manifest.digest:
        raise HomelearnError(f"{run.path} has lost its decoded images. Continue the run first.")
    else:
        findings = _find(run, manifest, device)
        if final:
            write_whole(run.findings_file, json.dumps(findings))
    facts = {
        "name": run.path.resolve().name,
        "data": manifest.data,
        "images": manifest.images,
        "steps": manifest.steps,
        "choice": manifest.choice,
        "skipped": manifest.skipped,
        "settings": manifest.settings.to_dict(),
    }
    verdict = judge(findings, rows := run.metrics(), manifest.steps, bool(manifest.published))
    page = render_page(facts, findings, verdict, rows)
    write_whole(run.report_file, page.encode(errors="backslashreplace"))
    return Report(path=str(run.report_file), verdict=verdict.headline, reasons=verdict.reasons)


def _find(run: Run, manifest: Manifest, device: str) -> dict[str, Any]:
    cache, sample = PixelCache(run.cache_folder), Sample.read(run)
    trained = sample.features(encoder := run.encoder(device), cache)
    trained = trained.nan_to_num(0, 0, 0)
    held, baseline = sample.holdout(), run.encoder(device, initial=True)
    is_unchanged = manifest.settings.encoder.adapt == "none"
    before = (
        trained
        if is_unchanged or not (held or manifest.published)
        else sample.features(baseline, cache)
    )
    retrieval = None
    if manifest.published and not is_unchanged:
        pairs = (encoder, trained), (baseline, before)
        retrieval = [_retrieval(sample, cache, manifest, *pair) for pair in pairs]
    size = min(THUMBNAIL_SIZE, manifest.layout.size)
    thumbnails = Thumbnails(cache.resized(sample.rows[:100], size), manifest.layout.as_bytes)
    near = neighbourhoods(trained)
    shown = {i for row in (*near.neighbours, *near.duplicates, near.outliers) for i in row}
    audit = None
    if len(trained) >= auditing.FEWEST_ROWS and trained.shape[1] >= 2:
        rows = auditing.Sample(trained[:AUDITED_ROWS].numpy(), manifest.images)
        audit = auditing.audit_sample(rows, most_features=AUDITED_FEATURES)
    return {
        "step": run.saved_step(),
        "sampled": len(trained),
        "collapse": collapse(trained),
        "scores": held and _scores(sample, held, cache, manifest, trained, before),
        "retrieval": retrieval,
        "adapted": bool(run.saved_step()) or encoder.adapter is not None,
        "views": [
            [thumbnails.data_uri(view) for view in row] for row in _views(sample, cache, manifest)
        ],
        "images": {
            str(place): {
                "name": sample.names[place],
                "label": sample.labels[place],
                "picture": thumbnails.data_uri(cache.resized([sample.rows[place]], size)[0]),
            }
            for place in shown
        },
        **asdict(near),
        "map": [
            [x, y, name, label]
            for (x, y), name, label in zip(
                map_points(trained), sample.names, sample.labels, strict=False
            )
        ],
        "audit": audit,
    }


def _scores(
    sample: Sample,
    held: Holdout,
    cache: PixelCache,
    manifest: Manifest,
    trained: Tensor,
    before: Tensor,
) -> dict[str, Any]:
    pixels = sample.features(raw_pixels(manifest, most_side=16), cache)
    columns = {"Trained": trained, manifest.baseline_title: before, "Raw pixels": pixels}
    return {
        "held_out": int(held.is_test.sum()),
        "columns": {
            name: score(rows[held.members], held.labels, held.is_test, shots=(5,)).by_title()
            for name, rows in columns.items()
        },
    }


def _retrieval(
    sample: Sample, cache: PixelCache, manifest: Manifest, encoder: Encoder, gallery: Tensor
) -> dict[str, float]:
    """How often a view that training never saw finds its own image in the sample."""
    rows, cpu, found = sample.rows[:SOUGHT_VIEWS], torch.device("cpu"), []
    batches = ImageBatches(cache, manifest.settings.augment, manifest.views(), cpu)
    planned = replace(manifest.views()[0], numbers=range(1), size=encoder.preprocessing.size)
    for start in range(0, len(rows), 16):
        images = cache.take(rows[start : start + 16], cpu)
        step = Step(start, 1, 1, len(images), manifest.settings.loop.seed + 1)
        found.append(encoder.infer(batches.augmented(images, step, planned)))
    return {"accuracy": retrieval_accuracy(torch.cat(found), gallery), "views": len(rows)}


def _views(sample: Sample, cache: PixelCache, manifest: Manifest) -> list[list[Tensor]]:
    """For a few images: the image itself, then views as training draws them."""
    settings, rows = manifest.settings, sample.rows[:VIEWED_IMAGES]
    cpu, (planned, _) = torch.device("cpu"), manifest.views()
    batches = ImageBatches(cache, settings.augment, manifest.views(), cpu)
    size = min(THUMBNAIL_SIZE, planned.size)
    step, images = Step(0, 1, 1, len(rows), settings.loop.seed), cache.take(rows, cpu)
    originals = cache.resized(rows, min(THUMBNAIL_SIZE, manifest.layout.size))
    views = batches.augmented(
        images, step, replace(planned, numbers=range(VIEWS_AN_IMAGE), size=size)
    )
    return [
        [original, *own]
        for original, own in zip(originals, views.split(VIEWS_AN_IMAGE), strict=True)
    ]
