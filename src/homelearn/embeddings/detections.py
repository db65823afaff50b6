"""What `detect` returns: the verdicts, and how good they are where labels tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from homelearn.core.messages import log
from homelearn.core.results import NO_KEY, Blocks, Result
from homelearn.core.text import counted, some_of
from homelearn.data.good_images import is_good, masks_of, read_mask
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.reading import Skipped
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.source import Source
from homelearn.tasks.accuracy import (
    Flags,
    Interval,
    effective_count,
    interval,
    percent,
    with_interval,
)
from homelearn.tasks.copies import merged_groups
from homelearn.tasks.defects.scores import auroc, auroc_interval, pixel_scores
from homelearn.tasks.defects.threshold import images_needed

Map = NDArray[np.float32]

# An image is unlike the good ones all over if its median patch is at this share of the threshold.
ALL_OVER = 0.9
_MASK_PIXELS_A_PATCH = 8


@dataclass(frozen=True)
class Promise:
    asked: float
    false_alarms: float
    good_images: int
    """Those that set the threshold. Copies and groups count once."""

    def __str__(self) -> str:
        images = counted(self.good_images, "held-out image")
        promise = f"False alarms average at most {100 * self.false_alarms:.3g}%, by {images}."
        if self.good_images >= images_needed(self.asked):
            return promise
        return (
            f"{promise} Too few for the {100 * self.asked:g}% that was asked, which needs "
            f"{images_needed(self.asked):,}. Copies and groups count once."
        )


class KindScore(TypedDict):
    count: int
    failed: float
    """In percent."""
    interval: Interval


class DefectScores(Result):
    auroc: float
    auroc_interval: Interval
    by_kind: dict[str, KindScore]
    pixel_average_precision: float | None = None
    pixel_auroc: float | None = None
    scored_images: int

    def blocks(self) -> Blocks:
        rows = [
            [name, kind["count"], with_interval(kind["failed"], kind["interval"])]
            for name, kind in self.by_kind.items()
        ]
        blocks: Blocks = [
            f"AUROC, with its 95% interval: {with_interval(self.auroc, self.auroc_interval)}, on "
            f"{counted(self.scored_images, 'labelled image')}.",
            [["Kind", "Images", "Failed, %"], *rows],
        ]
        if self.pixel_auroc is not None:
            blocks.append(
                f"The maps, against the masks: an average precision of "
                f"{self.pixel_average_precision:.1f}, and an AUROC of {self.pixel_auroc:.1f}."
            )
        return blocks


class Detections(Result):
    """In the order given. Scores and maps are multiples of the threshold, so above 1 fails."""

    paths: list[str]
    scores: list[float]
    failed: list[bool]
    maps: list[Map] = field(metadata=NO_KEY)
    indices: list[int] = field(metadata=NO_KEY)
    """Of the images in the data, as unreadable ones are left out."""
    promise: Promise = field(metadata=NO_KEY)
    false_alarms: float
    good_images: int
    unlike_images: int
    """Those that fail, and differ from the good ones all over."""
    unreadable: list[str]
    against_labels: DefectScores | None = None
    suspects: list[str] | None = None
    """Good images that may be defective, the likeliest first. A saved detector has no record."""

    def blocks(self) -> Blocks:
        blocks: Blocks = [f"{sum(self.failed):,} of {counted(len(self.paths), 'image')} failed."]
        if self.unlike_images:
            blocks.append(
                f"{self.unlike_images:,} of them differ from the good images all over, as with "
                "another product, light or camera."
            )
        if self.unreadable:
            blocks.append(f"Without a verdict, as they cannot be used: {some_of(self.unreadable)}.")
        blocks.append(str(self.promise))
        if self.suspects:
            blocks.append(
                f"Unlike the other good images: {some_of(self.suspects, 10)}. Remove any that is "
                "defective, and fit again, since it raises the threshold."
            )
        return blocks + (self.against_labels.blocks() if self.against_labels else [])


def detections_of(
    source: Source,
    indices: list[int],
    results: Sequence[tuple[float, Map]],
    skipped: Skipped,
    promise: Promise,
) -> Detections:
    scores = [score for score, _ in results]
    maps = [own for _, own in results]
    left_out = [name for name, why in source.left_out.items() if why.reason is Reason.UNREADABLE]
    return Detections(
        paths=[source.names[index] for index in indices],
        scores=scores,
        # A score that is no number must not pass.
        failed=[not score <= 1 for score in scores],
        maps=maps,
        indices=indices,
        promise=promise,
        false_alarms=promise.false_alarms,
        good_images=promise.good_images,
        unlike_images=sum(score > 1 and bool(np.median(own) > ALL_OVER) for score, own in results),
        unreadable=[*left_out, *skipped.reasons],
        against_labels=_against_labels(source.without_accepted(), indices, scores, maps),
    )


def _against_labels(
    source: Source, indices: list[int], all_scores: list[float], maps: list[Map]
) -> DefectScores | None:
    """Of the test split, or else the validation split, where there is one."""
    places = [place for place, index in enumerate(indices) if source.labels[index] is not None]
    splits = [source.splits[indices[place]] for place in places]
    split = next((name for name in ("test", "val") if name in splits), None)
    places = [place for place, own in zip(places, splits, strict=True) if split in (None, own)]
    scored = [indices[place] for place in places]
    labels = np.array([source.labels[index] for index in scored], object)
    are_good = np.array([*map(is_good, labels)], bool)
    if source.label_flaw or are_good.all() or not are_good.any():
        return None
    scores = np.array(all_scores)[places]
    named = [source.groups[index] if source.groups else None for index in scored]
    groups = merged_groups(np.arange(len(scored)), named)
    area = auroc(scores[are_good], scores[~are_good])
    by_kind = {}
    for kind in sorted(set(labels), key=lambda name: (not is_good(name), name)):
        failed = ~(scores[labels == kind] <= 1)
        limits = interval(failed, groups[labels == kind])
        by_kind[kind] = KindScore(count=len(failed), failed=percent(failed), interval=limits)
    counts = (effective_count(groups[flags], None) for flags in (are_good, ~are_good))
    names = [source.names[index] for index in scored]
    of_pixels = _against_masks(source, names, are_good, [maps[place] for place in places])
    return DefectScores(
        auroc=area,
        auroc_interval=auroc_interval(area, *counts),
        by_kind=by_kind,
        pixel_average_precision=of_pixels and of_pixels[0],
        pixel_auroc=of_pixels and of_pixels[1],
        scored_images=len(scored),
    )


def _against_masks(
    source: Source, names: list[str], are_good: Flags, maps: list[Map]
) -> tuple[float, float] | None:
    """A good image has no defective pixel. A defective one without a mask is left out."""
    masks = masks_of(source)
    if masks is None:
        return None

    def pairs() -> Iterator[tuple[Map, Flags]]:
        for name, is_sound, own in zip(names, are_good, maps, strict=True):
            rows, columns = (_MASK_PIXELS_A_PATCH * side for side in own.shape)
            if is_sound:
                yield own, np.zeros((rows, columns), bool)
            elif name in masks.names:
                try:
                    yield own, read_mask(masks, name, (rows, columns))
                except UnreadableImage as error:
                    log.warning(f"Skipped the mask of {name}: {error}")

    lowest = min(float(own.min()) for own in maps)
    highest = max(float(own.max()) for own in maps)
    return pixel_scores(pairs(), lowest, highest)
