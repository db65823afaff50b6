"""Which tiles of an image are empty background."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from homelearn.data.images.raster import NoData, PastLimit, Pixels, Raster, UnreadableImage

# A tile is background if it varies by at most this share of its image's contrast, lies within
# twice as much of the image's darkest or brightest level, and shows nothing above its own noise.
BACKGROUND_SHARE = 0.05
_NOISE_LIMIT = 6
# A speck says nothing of the image's contrast. It covers at most so much of so many tiles.
_SPECK_SHARE = 0.1
_SPECK_TILES = 4
_CELLS_A_SIDE = 16
_SAMPLED_SIDE = 128


class _Levels(NamedTuple):
    darkest: float = np.nan
    brightest: float = np.nan
    dark: float = np.nan
    bright: float = np.nan
    """These two are without any speck."""
    mean: float = np.nan
    """These five are of the mean brightness in each cell of a grid."""
    variation: float = np.nan
    structure: float = np.nan
    """In standard deviations of the noise. These two are of the band that has most."""


def with_content(tiles: Iterable[Raster | UnreadableImage]) -> Pixels:
    """Which tiles are no background. A damaged one is kept, to be named when it is read."""
    levels = []
    is_damaged = []
    for tile in tiles:
        if isinstance(tile, PastLimit):
            raise tile
        is_damaged.append(not isinstance(tile, Raster | NoData))
        levels.append(_levels(tile.samples) if isinstance(tile, Raster) else _Levels())
    darkest, brightest, dark, bright, mean, variation, structure = np.array(levels).T
    is_kept = np.array(is_damaged)
    if not np.isnan(mean).all():
        low = np.nanmin([*dark, *np.sort(darkest)[_SPECK_TILES:]])
        high = np.nanmax([*bright, *-np.sort(-brightest)[_SPECK_TILES:]])
        limit = BACKGROUND_SHARE * (high - low)
        is_extreme = np.minimum(mean - low, high - mean) <= 2 * limit
        is_background = is_extreme & (variation <= limit) & (structure <= _NOISE_LIMIT)
        is_kept |= (variation > 0) & ~is_background
    return is_kept


def _levels(samples: Pixels) -> _Levels:
    step = 1 + min(samples.shape[:2]) // _SAMPLED_SIDE
    bands = np.ascontiguousarray(samples[::step, ::step].transpose(2, 0, 1), np.float32)
    cells = _cell_means(bands)
    variation = max(np.ptp(cells, axis=(1, 2)).max(), bands.std((1, 2)).max())
    grey = np.sort(cells.mean(0), None)
    speck = int(_SPECK_SHARE * len(grey))
    # Rounding and JPEG leave patches of a whole level, which no averaging takes away.
    least_noise = 1 if samples.dtype.kind in "iu" else 1e-30
    noise = _pixel_noise(bands) * np.sqrt(cells.size / bands.size)
    structure = (_relief(cells) / np.maximum(noise, least_noise)).max()
    dark, bright = grey[speck], grey[-1 - speck]
    return _Levels(grey[0], grey[-1], dark, bright, grey.mean(), variation, structure)


def _pixel_noise(bands: Pixels) -> Pixels:
    """From pixels two apart, as direct neighbours share their noise in a colour camera."""
    steps = np.abs(bands[:, ::4, 2:] - bands[:, ::4, :-2])
    noise: Pixels = steps.sum((1, 2)) / max(1, steps[0].size) * np.sqrt(np.pi) / 2
    return noise


def _relief(cells: Pixels) -> Pixels:
    """The farthest that a cell lies from the best plane, so that a slope of light is none."""
    relief = cells - cells.mean((1, 2), keepdims=True)
    for ramp in np.indices(cells.shape[1:], np.float32):
        ramp -= ramp.mean()
        relief -= ramp * (relief * ramp).sum((1, 2), keepdims=True) / max(1, (ramp**2).sum())
    farthest: Pixels = np.abs(relief).max((1, 2))
    return farthest


def _cell_means(bands: Pixels) -> Pixels:
    _, height, width = bands.shape
    cell_height = max(1, height // _CELLS_A_SIDE)
    cell_width = max(1, width // _CELLS_A_SIDE)
    whole = bands[:, : height - height % cell_height, : width - width % cell_width]
    rows = whole.reshape(len(bands), -1, cell_height, whole.shape[2]).mean(2)
    sums = sum(rows[:, :, start::cell_width] for start in range(cell_width))
    means: Pixels = np.divide(sums, np.float32(cell_width))
    return means
