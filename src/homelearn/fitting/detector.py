"""Fitting a detector to good images, with a threshold from images that were held out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from homelearn.core.messages import log, track
from homelearn.core.seeds import generator, seeded_torch
from homelearn.core.text import counted
from homelearn.data.framing import Framed
from homelearn.data.good_images import good_indices
from homelearn.data.images.fingerprint import digest_of
from homelearn.data.options import Axes
from homelearn.data.reading import Skipped
from homelearn.data.sources.source import Source
from homelearn.embeddings.detecting import (
    Calibration,
    Detector,
    Judged,
    describe,
    judge,
    read_framed,
)
from homelearn.embeddings.detections import Promise
from homelearn.errors import HomelearnError
from homelearn.fitting.good_set import GoodSet, fitted_spec, look_at
from homelearn.models.patches import PatchEncoder
from homelearn.tasks.accuracy import Flags
from homelearn.tasks.defects.fitting import GoodViews, fit_surprise
from homelearn.tasks.defects.surprise import Surprise
from homelearn.tasks.defects.threshold import are_suspect, conformal_threshold, units_of
from homelearn.tasks.defects.turning import moved
from homelearn.tasks.unit_rows import Indices

FEWEST_GROUPS = 3
FOLDS = 5
# The folds' detectors are not the final one, so the conformal rate holds only nearly.
MARGIN = 1.03
# So many are learned from. Further images only set the threshold.
MOST_TILES_LEARNED = 160
# Images are drawn for this many false alarms among them, within these limits.
EXPECTED_ALARMS = 5
IMAGES_DRAWN = (300, 10_000)
# Moved views fill up to so many, and more where parts turn.
FEWEST_VIEWS = 40
FEWEST_TURNED_VIEWS = 120
MOST_VIEWS_A_TILE = 12
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class FittedDetector:
    detector: Detector
    held_out: dict[int, Judged]
    """Of each good image that was drawn, without its group, by its pixels' digest."""
    suspects: list[str]


def fit_detector(
    source: Source,
    false_alarms: float,
    encoder_name: str,
    tile: int | None,
    axes: Axes,
    device: torch.device,
) -> FittedDetector:
    indices = _drawn(good_indices(source), false_alarms)
    spec = fitted_spec(source, indices, encoder_name, tile, axes)
    good = look_at(source, indices, spec.framing)
    if good.group_count < FEWEST_GROUPS:
        raise HomelearnError(
            f"A detector needs at least {FEWEST_GROUPS} good images. Copies and groups count once, "
            f"which leaves {good.group_count} of the {len(indices)} in {source.description}."
        )
    _announce(source, good, spec.framing.tile)
    with seeded_torch(0, "unused weights"):
        encoder = PatchEncoder(spec, published=True).to(device)
    fitted = _Fitter(source, good, encoder).fit(false_alarms)
    fitted.detector.to(device)
    return fitted


def _drawn(indices: list[int], false_alarms: float) -> list[int]:
    count = int(np.clip(EXPECTED_ALARMS / false_alarms, *IMAGES_DRAWN))
    if len(indices) > count:
        log.info(f"Drawing {count:,} of the {len(indices):,} good images. The rest are not read.")
    return sorted(generator(0, "good images").permutation(indices)[:count].tolist())


def _announce(source: Source, good: GoodSet, tile: tuple[int, int] | None) -> None:
    words = f"Fitting to {counted(len(good.indices), 'good image')} of {source.description}"
    if tile:
        words += f", in tiles of {tile[1]} × {tile[0]} pixels"
    log.info(f"{words}. The parts lie at any angle." if good.do_turn else f"{words}.")


class _Fitter:
    """An image is named by its place in the `GoodSet`."""

    def __init__(self, source: Source, good: GoodSet, encoder: PatchEncoder) -> None:
        self._source = source
        self._good = good
        self._encoder = encoder
        count = max(FOLDS, int(good.tiles.cumsum().searchsorted(MOST_TILES_LEARNED, "right")))
        self._learned = range(min(count, len(good.indices)))
        self._digests: dict[int, int] = {}
        self._judged: dict[int, Judged] = {}

    def fit(self, false_alarms: float) -> FittedDetector:
        good = self._good
        views, described = self._views()
        learned_groups = min(len(self._learned), good.group_count)
        folds = min(FOLDS, learned_groups)
        fold_of = np.where(good.groups < learned_groups, good.groups % folds, -1)
        for fold in track(range(folds), "Holding out", folds):
            self._judge(fold_of == fold, views.where(views.groups % folds != fold), described)
        surprise = self._judge(fold_of < 0, views, described)

        by_predictor = np.array([own.scores for _, own in sorted(self._judged.items())], np.float64)
        units = units_of(by_predictor[: good.group_count])
        scores = (by_predictor / units).max(1)
        one_a_group = scores[: good.group_count]
        threshold = conformal_threshold(one_a_group, false_alarms)
        promise = Promise(false_alarms, threshold.false_alarms, good.group_count)
        thresholds = MARGIN * max(threshold.score, 1e-6) * units
        calibration = Calibration(tuple(thresholds.tolist()), promise)
        worst_first = np.argsort(-scores)[: are_suspect(scores, one_a_group).sum()]
        return FittedDetector(
            Detector(self._encoder, surprise, calibration).eval(),
            {self._digests[place]: judged for place, judged in self._judged.items()},
            [self._source.names[index] for index in good.indices[worst_first]],
        )

    def _judge(self, is_wanted: Flags, views: GoodViews, described: dict[int, Tensor]) -> Surprise:
        """Those images, by what is fitted to these views."""
        surprise = fit_surprise(views, with_layout=self._good.do_stay)
        for place, framed in self._read(np.flatnonzero(is_wanted)):
            is_new = place not in described
            patches = describe(self._encoder, framed.tiles) if is_new else described[place]
            self._judged[place] = judge(surprise, patches, framed)
        return surprise

    def _read(self, places: Indices) -> Iterator[tuple[int, Framed]]:
        place_of = dict(zip(self._good.indices[places].tolist(), places.tolist(), strict=True))
        framing = self._encoder.spec.framing
        for index, framed in read_framed(framing, self._source, sorted(place_of), Skipped(0)):
            self._digests[place_of[index]] = digest_of(framed.tiles)
            yield place_of[index], framed

    def _views(self) -> tuple[GoodViews, dict[int, Tensor]]:
        """Of the learned images, and each one's plain patches."""
        good = self._good
        spec = self._encoder.spec
        wanted = FEWEST_TURNED_VIEWS if good.do_turn else FEWEST_VIEWS
        count = min(MOST_VIEWS_A_TILE, max(1, round(wanted / good.tiles[self._learned].sum())))
        patch = spec.framing.shape[0] / spec.grid[0]
        described = {}
        views = []
        for place, framed in self._read(np.array(self._learned)):
            tiles = torch.from_numpy(framed.tiles)
            described[place] = describe(self._encoder, tiles).half()
            views += [(patches, good.groups[place], True) for patches in described[place]]
            for view in range(1, count):
                angles = torch.full((len(tiles),), view * _GOLDEN_ANGLE * good.do_turn)
                shifts = generator(0, "shifts", place, view).uniform(-0.5, 0.5, (len(tiles), 2))
                images = moved(tiles, angles, torch.from_numpy(patch * shifts).float())
                others = describe(self._encoder, images).half()
                views += [(patches, good.groups[place], False) for patches in others]
        patches, groups, is_plain = zip(*views, strict=True)
        return GoodViews(
            spec.grid, [*patches], torch.tensor(groups), torch.tensor(is_plain)
        ), described
