"""Gathering what a run's report shows."""

import copy
import json
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from homelearn.core.method import Step
from homelearn.data.cache import PixelCache, has_cache
from homelearn.diagnostics import auditing
from homelearn.diagnostics.health import collapse
from homelearn.errors import HomelearnError
from homelearn.evaluation.scores import score, score_rows
from homelearn.files import write_whole
from homelearn.report.layout import map_points, neighbourhoods
from homelearn.report.page import render_page
from homelearn.report.pictures import Painter
from homelearn.runs.encoder import load
from homelearn.runs.evaluating import BASELINES, raw_pixel_size
from homelearn.runs.folder import Manifest, Run
from homelearn.runs.sample import CPU, Sample, images_at
from homelearn.training.batches import Batches, plan_views

VIEWED_IMAGES, VIEWS_AN_IMAGE = 6, 5
# A report comes with every run, so its audit is smaller than the command's.
AUDITED_ROWS, AUDITED_FEATURES = 500, 48
THUMBNAIL_SIZE = 96


def write_report(
    run: Run, own: nn.Module | None = None, device: str = "auto", final: bool = False
) -> None:
    """A finished run keeps its findings, as its decoded images are dropped."""
    manifest = run.manifest()
    if manifest.finished:
        findings = json.loads(run.findings_file.read_bytes())
    elif not has_cache(run.cache_folder) or PixelCache(run.cache_folder).digest != manifest.digest:
        raise HomelearnError(f"{run.path} has lost its decoded images. Continue the run first.")
    else:
        findings = _find(run, manifest, own, device)
        if final:
            write_whole(run.findings_file, json.dumps(findings))
    facts = {
        "name": run.path.resolve().name,
        "data": manifest.data,
        "images": manifest.images,
        "steps": manifest.steps,
        "skipped": manifest.skipped,
        "settings": manifest.used_settings(),
    }
    page = render_page(facts, findings, run.metrics())
    write_whole(run.report_file, page.encode(errors="backslashreplace"))


def _find(run: Run, manifest: Manifest, own: nn.Module | None, device: str) -> dict[str, Any]:
    cache, sample = PixelCache(run.cache_folder), Sample.read(run)
    trained, untrained = (
        sample.features(
            load(run, device=device, network=copy.deepcopy(own), initial=initial), cache
        )
        for initial in (False, True)
    )
    trained = trained.nan_to_num(0, 0, 0)
    size = min(THUMBNAIL_SIZE, manifest.layout.size)
    painter = Painter(images_at(cache, sample.rows[:100], size), manifest.layout.as_bytes)
    near = neighbourhoods(trained)
    shown = {
        *(i for row in near["neighbours"] + near["duplicates"] for i in row),
        *near["outliers"],
    }
    audit = None
    if len(trained) >= auditing.FEWEST_ROWS and manifest.features >= 2:
        rows = auditing.Sample(trained[:AUDITED_ROWS].numpy(), manifest.images)
        audit = auditing.audit_sample(rows, most_features=AUDITED_FEATURES)
    return {
        "step": run.saved_step(),
        "sampled": len(trained),
        "collapse": collapse(trained),
        "scores": _scores(sample, cache, manifest, trained, untrained),
        "views": [[painter.paint(view) for view in row] for row in _views(sample, cache, manifest)],
        "images": {
            str(place): {
                "name": sample.names[place],
                "label": sample.labels[place],
                "picture": painter.paint(images_at(cache, [sample.rows[place]], size)[0]),
            }
            for place in shown
        },
        **near,
        "map": [
            [x, y, name, label]
            for (x, y), name, label in zip(
                map_points(trained), sample.names, sample.labels, strict=False
            )
        ],
        "audit": audit,
    }


def _scores(
    sample: Sample, cache: PixelCache, manifest: Manifest, trained: Tensor, untrained: Tensor
) -> dict[str, Any] | None:
    if (task := sample.task()) is None:
        return None
    size = min(16, raw_pixel_size(manifest))
    pixels = torch.cat([images_at(cache, [row], size).flatten(1) for row in sample.rows])
    return {
        "held_out": int(task.is_test.sum()),
        "columns": {
            name: score_rows(score(features[task.members], task.labels, task.is_test, shots=(5,)))
            for name, features in zip(
                ["Trained", *BASELINES.values()], (trained, untrained, pixels), strict=True
            )
        },
    }


def _views(sample: Sample, cache: PixelCache, manifest: Manifest) -> list[list[Tensor]]:
    """For a few images: the image itself, then views as training draws them."""
    settings, rows = manifest.settings, sample.rows[:VIEWED_IMAGES]
    batches = Batches(cache, manifest.preprocessing, settings, CPU)
    planned, _ = plan_views(settings, fixed_size=False)
    size = min(THUMBNAIL_SIZE, settings.crop_size)
    step, images = Step(0, 1, 1, len(rows), settings.seed), cache.take(rows, CPU)
    originals = images_at(cache, rows, min(THUMBNAIL_SIZE, manifest.layout.size))
    views = batches.augmented(
        images, step, replace(planned, numbers=range(VIEWS_AN_IMAGE), size=size)
    )
    return [
        [original, *own]
        for original, own in zip(originals, views.split(VIEWS_AN_IMAGE), strict=True)
    ]
