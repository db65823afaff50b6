"""Which tiles of an image are empty background."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from homelearn.data.images.raster import NoData, PastLimit, Pixels, Raster, UnreadableImage

# A tile is background if it varies by at most this share of its image's contrast, and lies
# within twice as much of the image's darkest or brightest level.
BACKGROUND_SHARE = 0.05
_CELLS_A_SIDE = 16
_SAMPLED_SIDE = 128


class _Levels(NamedTuple):
    darkest: float = np.nan
    brightest: float = np.nan
    mean: float = np.nan
    """These three are of the mean brightness in each cell of a grid."""
    variation: float = np.nan
    """Of the band that varies most."""


def with_content(tiles: Iterable[Raster | UnreadableImage]) -> Pixels:
    """Which tiles are no background. A damaged one is kept, to be named when it is read."""
    levels = []
    is_damaged = []
    for tile in tiles:
        if isinstance(tile, PastLimit):
            raise tile
        is_damaged.append(not isinstance(tile, Raster | NoData))
        levels.append(_levels(tile.samples) if isinstance(tile, Raster) else _Levels())
    darkest, brightest, mean, variation = np.array(levels).T
    is_kept = np.array(is_damaged)
    if not np.isnan(mean).all():
        low = np.nanmin(darkest)
        high = np.nanmax(brightest)
        limit = BACKGROUND_SHARE * (high - low)
        is_extreme = np.minimum(mean - low, high - mean) <= 2 * limit
        is_background = is_extreme & (variation <= limit)
        is_kept |= (variation > 0) & ~is_background
    return is_kept


def _levels(samples: Pixels) -> _Levels:
    step = 1 + min(samples.shape[:2]) // _SAMPLED_SIDE
    bands = np.ascontiguousarray(samples[::step, ::step].transpose(2, 0, 1), np.float32)
    cells = _cell_means(bands)
    variation = max(np.ptp(cells, axis=(1, 2)).max(), bands.std((1, 2)).max())
    grey = cells.mean(0)
    return _Levels(float(grey.min()), float(grey.max()), float(grey.mean()), float(variation))


def _cell_means(bands: Pixels) -> Pixels:
    _, height, width = bands.shape
    cell_height = max(1, height // _CELLS_A_SIDE)
    cell_width = max(1, width // _CELLS_A_SIDE)
    whole = bands[:, : height - height % cell_height, : width - width % cell_width]
    rows = whole.reshape(len(bands), -1, cell_height, whole.shape[2]).mean(2)
    sums = sum(rows[:, :, start::cell_width] for start in range(cell_width))
    means: Pixels = np.divide(sums, np.float32(cell_width))
    return means
