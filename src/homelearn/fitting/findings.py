"""Gathering what a run's report shows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import msgspec
import torch
from torch import Tensor, nn

from homelearn.core.method import Step
from homelearn.data.cache import PixelCache
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.errors import HomelearnError
from homelearn.fitting.adapting import cached_embeddings
from homelearn.fitting.sample import Holdout, Sample, features_of_rows
from homelearn.fitting.teaching import Lessons
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.reports.findings import (
    AuditFigures,
    BesideTeacher,
    ByFeatures,
    ByMeasure,
    ClassScores,
    Cluster,
    Findings,
    Interval,
    LabelledScores,
    MapPoint,
    Retrieval,
    Retrievals,
    ShownImage,
    shown_indices,
)
from homelearn.reports.pictures import Thumbnails
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.tasks.audit import auditing
from homelearn.tasks.clusters import cluster_members, find_clusters
from homelearn.tasks.copies import find_copies, members
from homelearn.tasks.flaws import oddness
from homelearn.tasks.health import collapse, is_noise, retrieval_accuracy
from homelearn.tasks.index import neighbour_graph
from homelearn.tasks.likeness import likeness
from homelearn.tasks.neighbours import map_points
from homelearn.tasks.scores import Scores, hold_out
from homelearn.tasks.unit_rows import UnitRows
from homelearn.training.batches import ImageBatches

VIEWED_IMAGES = 6
VIEWS_AN_IMAGE = 5
# A report comes with every run, so its audit is smaller than the command's.
AUDITED_ROWS = 500
AUDITED_FEATURES = 48
THUMBNAIL_SIZE = 96
SOUGHT_VIEWS = 128
# With fewer labels, the report also measures without them.
ENOUGH_LABELS = 100
SHOWN = 6
NEIGHBOURS = 5
MOST_CLUSTERS_SHOWN = 20
MOST_MAPPED = 1000
_VIEWS_A_BATCH = 16
_CPU = torch.device("cpu")


def raw_pixels(manifest: Manifest, most_side: int = 32) -> Encoder:
    """The baseline whose features are an image's pixels, about 3,000 at most."""
    bands = manifest.encoder.preprocessing.channels
    size = min(manifest.layout.size, most_side, math.isqrt(3 * 32 * 32 // bands))
    plain = Preprocessing(
        size=size,
        channels=bands,
        ranges=manifest.encoder.preprocessing.ranges,
        mean=(0.0,) * bands,
        std=(1.0,) * bands,
    )
    return Encoder(EncoderSpec(plain, ModuleBackbone(), width=bands * size**2), nn.Flatten())


class _SampleImages:
    """The pixels of a run's sample, as the report needs them."""

    def __init__(self, run: Run) -> None:
        self.manifest = run.manifest()
        self.cache = PixelCache(run.cache_folder)
        self.sample = Sample.read(run)
        augment = self.manifest.settings.augment
        self._batches = ImageBatches(self.cache, augment, self.manifest.views(), _CPU)
        self._thumbnail_size = min(THUMBNAIL_SIZE, self.manifest.layout.size)
        examples = self.cache.resized(self.sample.rows[:100], self._thumbnail_size)
        self.thumbnails = Thumbnails(examples, self.manifest.layout.as_bytes)

    def features(self, encoder: Encoder) -> Tensor:
        return self.sample.features(encoder, self.cache)

    def views(self, rows: list[int], count: int, size: int, step: int, seed: int) -> Tensor:
        """`count` of each image in turn, as training would draw them."""
        large_views, _ = self.manifest.views()
        view_set = replace(large_views, numbers=range(count), size=size)
        images = self.cache.take(rows, _CPU)
        return self._batches.augmented(images, Step(step, 1, 1, len(rows), seed), view_set)

    def shown(self, index: int) -> ShownImage:
        (pixels,) = self.cache.resized([self.sample.rows[index]], self._thumbnail_size)
        return ShownImage(
            name=self.sample.names[index],
            label=self.sample.labels[index],
            picture=self.thumbnails.data_uri(pixels),
        )

    def look_like_noise(self) -> bool:
        size = min(64, self.manifest.layout.size)
        return is_noise(self.cache.resized(self.sample.rows[:200], size))


def gather_findings(run: Run, device: str) -> Findings:
    images = _SampleImages(run)
    manifest = images.manifest
    encoder = run.encoder(device)
    features = cached_embeddings(run, encoder, images.sample.rows)
    if features is None:
        features = images.features(encoder)
    features = features.nan_to_num(0, 0, 0)
    copies = find_copies(features, images.cache.fingerprints(images.sample.rows))
    holdout = images.sample.holdout(copies)

    learns = not manifest.settings.encoder.learns_nothing
    scores = None
    retrieval = None
    if holdout:
        initial_encoder = run.encoder(device, initial=True) if learns else None
        scores = _scores(images, holdout, features, initial_encoder)
    has_enough_labels = holdout and len(holdout.members) >= ENOUGH_LABELS
    if learns and manifest.published and not has_enough_labels:
        published = run.encoder(device, initial=True)
        retrieval = Retrievals(
            trained=_retrieval(images, encoder, features),
            published=_retrieval(images, published, images.features(published)),
        )

    units = UnitRows(features)
    graph = neighbour_graph(units, NEIGHBOURS)
    _, nearest = graph
    neighbours = [[index, *row] for index, row in enumerate(nearest[:SHOWN].tolist())]
    outliers = oddness(units, graph).argsort(descending=True)[:SHOWN].tolist()
    copy_groups = members(copies)
    duplicates = [group[:2] for group in copy_groups[:SHOWN]]
    assignments, typicality = find_clusters(units, None)
    largest = cluster_members(assignments, typicality)[:MOST_CLUSTERS_SHOWN]
    clusters = [Cluster(size=len(indices), typical=indices[:SHOWN]) for indices in largest]
    shown = shown_indices(neighbours, duplicates, clusters, outliers)

    step = run.saved_step()
    return Findings(
        step=step,
        sampled=len(features),
        collapse=collapse(features),
        scores=scores,
        retrieval=retrieval,
        adapted=step > 0 or encoder.adapter is not None,
        views=_pictures_of_views(images),
        images={index: images.shown(index) for index in shown},
        neighbours=neighbours,
        duplicates=duplicates,
        clusters=clusters,
        outliers=outliers,
        duplicate_count=len(copy_groups),
        is_noise=images.look_like_noise(),
        map=_map(images.sample, units, assignments.tolist()),
        audit=_audit(features, manifest.images),
        teacher=_beside_teacher(run, images, encoder, features, holdout),
    )


def _beside_teacher(
    run: Run, images: _SampleImages, encoder: Encoder, features: Tensor, holdout: Holdout | None
) -> BesideTeacher | None:
    lessons = Lessons.read(run)
    if lessons is None and encoder.student_head and run.saved_step():
        raise HomelearnError(
            f"{run} has lost its .view-cache. Continue the run, which rebuilds it."
        )
    if lessons is None:
        return None
    targets = lessons.targets[images.sample.rows]
    scores = None
    if holdout:
        outcome = hold_out(targets[holdout.members], holdout.labels, holdout.rounds, shots=(5,))
        scores = _accuracies(outcome.scores(holdout.groups))
    held_out = lessons.is_held_out.nonzero()[:, 0].tolist()
    if not held_out:
        return BesideTeacher(likeness=None, scores=scores)
    is_taught = ~lessons.is_held_out[images.sample.rows]
    ours = torch.cat([features_of_rows(encoder, images.cache, held_out), features[is_taught]])
    theirs = torch.cat([lessons.targets[held_out], targets[is_taught]])
    return BesideTeacher(likeness=likeness(ours, theirs, len(held_out)), scores=scores)


def _scores(
    images: _SampleImages, holdout: Holdout, features: Tensor, initial_encoder: Encoder | None
) -> LabelledScores:
    """There is no `initial_encoder` where nothing has been learned."""
    rows = [images.sample.rows[member] for member in holdout.members.tolist()]
    labelled = features[holdout.members]
    before = features_of_rows(initial_encoder, images.cache, rows) if initial_encoder else labelled
    pixels = features_of_rows(raw_pixels(images.manifest, most_side=16), images.cache, rows)
    outcomes = [
        hold_out(each, holdout.labels, holdout.rounds, shots=(5,))
        for each in (labelled, before, pixels)
    ]
    trained_outcomes = outcomes[0]
    trained, initial, raw = (outcome.scores(holdout.groups) for outcome in outcomes)

    def by_features[T](column_of: Callable[[Scores], ByMeasure[T]]) -> ByFeatures[T]:
        is_pretrained = images.manifest.published is not None
        return ByFeatures(
            trained=column_of(trained),
            published=column_of(initial) if is_pretrained else None,
            untrained=None if is_pretrained else column_of(initial),
            raw_pixels=column_of(raw),
        )

    by_class = trained_outcomes.by_class(holdout.classes, holdout.groups)
    return LabelledScores(
        held_out=len(trained_outcomes.indices),
        columns=by_features(_accuracies),
        intervals=by_features(_intervals),
        by_class=msgspec.convert(by_class.to_dict(), ClassScores),
    )


def _accuracies(scores: Scores) -> ByMeasure[float]:
    return ByMeasure(
        knn_top1=scores.knn_top1,
        knn_top5=scores.knn_top5,
        linear_top1=scores.linear_top1,
        linear_top5=scores.linear_top5,
        five_labels_top1=scores.few_labels_top1.get("5"),
    )


def _intervals(scores: Scores) -> ByMeasure[Interval]:
    return ByMeasure(
        knn_top1=scores.intervals["knn_top1"],
        knn_top5=scores.intervals.get("knn_top5"),
        linear_top1=scores.intervals["linear_top1"],
        linear_top5=scores.intervals.get("linear_top5"),
        five_labels_top1=scores.intervals.get("5"),
    )


def _retrieval(images: _SampleImages, encoder: Encoder, gallery: Tensor) -> Retrieval:
    rows = images.sample.rows[:SOUGHT_VIEWS]
    size = encoder.preprocessing.size
    # Another seed gives views that training never saw.
    seed = images.manifest.settings.loop.seed + 1
    features = []
    for start in range(0, len(rows), _VIEWS_A_BATCH):
        batch = rows[start : start + _VIEWS_A_BATCH]
        views = images.views(batch, count=1, size=size, step=start, seed=seed)
        features.append(encoder.infer(views))
    return Retrieval(accuracy=retrieval_accuracy(torch.cat(features), gallery), views=len(rows))


def _pictures_of_views(images: _SampleImages) -> list[list[str]]:
    settings = images.manifest.settings
    large_views, _ = images.manifest.views()
    size = min(THUMBNAIL_SIZE, large_views.size)
    rows = images.sample.rows[:VIEWED_IMAGES]
    views = images.views(rows, count=VIEWS_AN_IMAGE, size=size, step=0, seed=settings.loop.seed)
    pictures = []
    for index, views_of_image in enumerate(views.split(VIEWS_AN_IMAGE)):
        original = images.shown(index).picture
        pictures.append([original, *map(images.thumbnails.data_uri, views_of_image)])
    return pictures


def _map(sample: Sample, units: UnitRows, clusters: list[int]) -> list[MapPoint]:
    return [
        MapPoint(
            x=x, y=y, name=sample.names[index], label=sample.labels[index], cluster=clusters[index]
        )
        for index, (x, y) in enumerate(map_points(units[:MOST_MAPPED]))
    ]


def _audit(features: Tensor, training_images: int) -> AuditFigures | None:
    if len(features) < auditing.FEWEST_ROWS or features.shape[1] < 2:
        return None
    rows = auditing.Sample(features[:AUDITED_ROWS].numpy(), training_images)
    audit = auditing.audit_sample(rows, most_features=AUDITED_FEATURES)
    return cast(AuditFigures, audit.to_dict())
