"""Gathering what a run's report shows."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from homelearn.core.method import Step
from homelearn.data.cache import PixelCache
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.fitting.sample import Holdout, Sample
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.reports.pictures import Thumbnails
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.tasks.audit import auditing
from homelearn.tasks.clusters import cluster_members, find_clusters
from homelearn.tasks.copies import find_copies, members
from homelearn.tasks.flaws import oddness
from homelearn.tasks.health import collapse, is_noise, retrieval_accuracy
from homelearn.tasks.index import neighbour_graph
from homelearn.tasks.neighbours import map_points
from homelearn.tasks.scores import hold_out
from homelearn.tasks.unit_rows import UnitRows
from homelearn.training.batches import ImageBatches

VIEWED_IMAGES = 6
VIEWS_AN_IMAGE = 5
# A report comes with every run, so its audit is smaller than the command's.
AUDITED_ROWS = 500
AUDITED_FEATURES = 48
THUMBNAIL_SIZE = 96
SOUGHT_VIEWS = 128
SHOWN = 6
NEIGHBOURS = 5
MOST_CLUSTERS_SHOWN = 20
MOST_MAPPED = 1000


def raw_pixels(manifest: Manifest, most_side: int = 32) -> Encoder:
    """The baseline whose features are an image's pixels, about 3,000 at most."""
    own = manifest.encoder.preprocessing
    bands = manifest.encoder.preprocessing.channels
    size = min(manifest.layout.size, most_side, math.isqrt(3 * 32 * 32 // bands))
    plain = Preprocessing(size, bands, own.ranges, (0.0,) * bands, (1.0,) * bands)
    return Encoder(EncoderSpec(plain, ModuleBackbone(), width=bands * size**2), nn.Flatten())


def gather_findings(run: Run, manifest: Manifest, device: str) -> dict[str, Any]:
    cache = PixelCache(run.cache_folder)
    sample = Sample.read(run)
    trained = sample.features(encoder := run.encoder(device), cache)
    trained = trained.nan_to_num(0, 0, 0)
    copies = find_copies(trained, cache.fingerprints(sample.rows))
    held = sample.holdout(copies)
    baseline = run.encoder(device, initial=True)
    is_unchanged = manifest.settings.encoder.learns_nothing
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
    units = UnitRows(trained)
    duplicates = members(copies)
    graph = neighbour_graph(units, NEIGHBOURS)
    clusters, typicality = find_clusters(units, None)
    kinds = cluster_members(clusters, typicality)[:MOST_CLUSTERS_SHOWN]
    near: dict[str, Any] = {
        "neighbours": [[place, *own] for place, own in enumerate(graph[1][:SHOWN].tolist())],
        "duplicates": [group[:2] for group in duplicates[:SHOWN]],
        "clusters": [{"size": len(own), "typical": own[:SHOWN]} for own in kinds],
        "outliers": oddness(units, graph).argsort(descending=True)[:SHOWN].tolist(),
    }
    galleries = [*near["neighbours"], *near["duplicates"], near["outliers"]]
    shown = {place for row in (*galleries, *(own[:SHOWN] for own in kinds)) for place in row}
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
        **near,
        "duplicate_count": len(duplicates),
        "is_noise": is_noise(cache.resized(sample.rows[:200], min(64, manifest.layout.size))),
        "map": [
            [x, y, name, label, cluster]
            for (x, y), name, label, cluster in zip(
                map_points(units[:MOST_MAPPED]),
                sample.names,
                sample.labels,
                clusters.tolist(),
                strict=False,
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
    outcomes = {
        name: hold_out(rows[held.members], held.labels, held.rounds, shots=(5,))
        for name, rows in columns.items()
    }
    scores = {name: own.scores(held.groups) for name, own in outcomes.items()}
    return {
        "held_out": len(outcomes["Trained"].places),
        "columns": {name: own.by_title() for name, own in scores.items()},
        "intervals": {
            name: dict(zip(own.by_title(), own.intervals.values(), strict=True))
            for name, own in scores.items()
        },
        "by_class": outcomes["Trained"].by_class(held.classes, held.groups),
    }


def _retrieval(
    sample: Sample, cache: PixelCache, manifest: Manifest, encoder: Encoder, gallery: Tensor
) -> dict[str, float]:
    """How often a view that training never saw finds its own image in the sample."""
    rows = sample.rows[:SOUGHT_VIEWS]
    cpu = torch.device("cpu")
    found = []
    batches = ImageBatches(cache, manifest.settings.augment, manifest.views(), cpu)
    planned = replace(manifest.views()[0], numbers=range(1), size=encoder.preprocessing.size)
    for start in range(0, len(rows), 16):
        images = cache.take(rows[start : start + 16], cpu)
        step = Step(start, 1, 1, len(images), manifest.settings.loop.seed + 1)
        found.append(encoder.infer(batches.augmented(images, step, planned)))
    return {"accuracy": retrieval_accuracy(torch.cat(found), gallery), "views": len(rows)}


def _views(sample: Sample, cache: PixelCache, manifest: Manifest) -> list[list[Tensor]]:
    """For a few images: the image itself, then views as training draws them."""
    settings = manifest.settings
    rows = sample.rows[:VIEWED_IMAGES]
    cpu = torch.device("cpu")
    planned, _ = manifest.views()
    batches = ImageBatches(cache, settings.augment, manifest.views(), cpu)
    size = min(THUMBNAIL_SIZE, planned.size)
    step = Step(0, 1, 1, len(rows), settings.loop.seed)
    images = cache.take(rows, cpu)
    originals = cache.resized(rows, min(THUMBNAIL_SIZE, manifest.layout.size))
    views = batches.augmented(
        images, step, replace(planned, numbers=range(VIEWS_AN_IMAGE), size=size)
    )
    return [
        [original, *own]
        for original, own in zip(originals, views.split(VIEWS_AN_IMAGE), strict=True)
    ]
