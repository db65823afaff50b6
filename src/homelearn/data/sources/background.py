"""Which tiles of an image are empty background."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from homelearn.data.images.raster import NoData, PastLimit, Pixels, Raster, UnreadableImage

# A tile is background if it varies by at most this share of its image's contrast, lies within
# twice as much of the image's darkest or brightest level, and shows nothing above its own noise.
BACKGROUND_SHARE = 0.05
_NOISE_LIMIT = 6
# No camera's noise is this share of the level, and so many steps. Such grain is a texture.
_GRAIN_SHARE = 0.1
_LEAST_GRAIN = 4
# A speck says nothing of the image's contrast. It touches at most so many tiles.
_SPECK_TILES = 4
_CELLS_A_SIDE = 16
_SAMPLED_SIDE = 128


class _Levels(NamedTuple):
    darkest: float = np.nan
    brightest: float = np.nan
    mean: float = np.nan
    """These three are of the mean brightness in each cell of a grid."""
    variation: float = np.nan
    """Of the band that varies most."""
    has_structure: bool = False


def with_content(tiles: Iterable[Raster | UnreadableImage]) -> Pixels:
    """Which tiles are no background. A damaged one is kept, to be named when it is read."""
    levels = []
    is_damaged = []
    for tile in tiles:
        if isinstance(tile, PastLimit):
            raise tile
        is_damaged.append(not isinstance(tile, Raster | NoData))
        levels.append(_levels(tile.samples) if isinstance(tile, Raster) else _Levels())
    darkest, brightest, mean, variation, has_structure = np.array(levels).T
    is_kept: Pixels = np.array(is_damaged) | (has_structure > 0)
    if not np.isnan(mean).all():
        # Where little else shows, the specks are the content.
        specks = _SPECK_TILES if has_structure.sum() > _SPECK_TILES else 0
        low = np.sort(darkest)[specks]
        high = -np.sort(-brightest)[specks]
        limit = BACKGROUND_SHARE * (high - low)
        is_extreme = np.minimum(mean - low, high - mean) <= 2 * limit
        is_kept |= (variation > 0) & ~(is_extreme & (variation <= limit))
    return is_kept


def _levels(samples: Pixels) -> _Levels:
    stride = 1 + min(samples.shape[:2]) // _SAMPLED_SIDE
    bands = np.ascontiguousarray(samples[::stride, ::stride].transpose(2, 0, 1), np.float32)
    cells = _cell_means(bands)
    variation = max(np.ptp(cells, axis=(1, 2)).max(), bands.std((1, 2)).max())
    # Rounding and JPEG leave patches of a whole level, which no averaging takes away.
    step = 1 if samples.dtype.kind in "iu" else 1e-30
    noise = _pixel_noise(bands)
    noise_of_cells = np.maximum(noise * np.sqrt(cells.size / bands.size), step)
    has_shapes = _relief(cells) > _NOISE_LIMIT * noise_of_cells
    level = cells.mean((1, 2))
    # The ground of a dark image may have been subtracted, which leaves noise around 0.
    has_grain = (noise > np.maximum(_GRAIN_SHARE * level, _LEAST_GRAIN * step)) & (noise < level)
    grey = cells.mean(0)
    return _Levels(
        grey.min(), grey.max(), grey.mean(), float(variation), any(has_shapes | has_grain)
    )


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
