"""Decoded samples, their limits, and the steps that every format shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from homelearn.data.options import Axes
from homelearn.errors import HomelearnError

Pixels = NDArray[Any]

MOST_PIXELS = 150_000_000
MOST_BANDS = 512
TOO_LARGE = (
    f"too large: the limit is {MOST_PIXELS // 10**6} megapixels. "
    "--tile reads a larger TIFF by region"
)
# The EXIF orientations in which the stored rows are the upright image's columns.
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
_COLOUR_BANDS = 4
_ROWS_AT_ONCE = 256


class UnreadableImage(HomelearnError):
    """One image cannot be used. The message says why, and leaves naming it to the caller."""


class PastLimit(UnreadableImage):
    pass


class NoData(UnreadableImage):
    pass


@dataclass(frozen=True)
class Header:
    """What a file says of itself before its pixels. The size is that of the upright image."""

    height: int
    width: int
    bands: int
    dtype: str
    marks_alpha: bool = False

    def check(self) -> None:
        pixels = self.height * self.width
        if pixels > MOST_PIXELS or pixels * self.bands > 4 * MOST_PIXELS:
            raise PastLimit(TOO_LARGE)
        if self.bands > MOST_BANDS:
            raise PastLimit(f"has {self.bands} bands: the limit is {MOST_BANDS}")
        if not pixels * self.bands:
            raise UnreadableImage("has no pixels")


@dataclass(frozen=True)
class Raster:
    samples: Pixels
    """Upright, (H, W, C)."""
    marks_alpha: bool = False
    """The file calls its last band alpha. Many writers call any fourth band so."""
    reduced_from: tuple[int, int] | None = None
    """The full size, if the image was decoded at a smaller one."""

    @property
    def full_size(self) -> tuple[int, int]:
        """The height and width of the upright image, at its full resolution."""
        height, width = self.samples.shape[:2]
        return self.reduced_from or (height, width)

    def looks_transparent(self) -> bool:
        """True alpha is flat, or fully opaque wherever it shows. A stain or infrared is graded."""
        band = self.samples[:: 1 + len(self.samples) // 512, :, -1]
        opaque = (band == full_scale(band.dtype)).sum()
        is_flat = band.min() == band.max() > 0
        return self.marks_alpha and bool(is_flat or 2 * opaque > np.count_nonzero(band))


def full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def on_white(samples: Pixels, premultiplied: bool = False) -> Pixels:
    """Without the last band, which is alpha."""
    full = full_scale(samples.dtype)
    flat = np.empty_like(samples[:, :, :-1])
    for top in range(0, len(samples), _ROWS_AT_ONCE):
        rows = samples[top : top + _ROWS_AT_ONCE]
        colour = rows[:, :, :-1]
        alpha = rows[:, :, -1:].astype(np.float32) / full
        mixed = (colour if premultiplied else colour * alpha) + full * (1 - alpha)
        is_whole = samples.dtype.kind in "iu"
        flat[top : top + _ROWS_AT_ONCE] = mixed.round().clip(max=full) if is_whole else mixed
    return flat


def upright(samples: Pixels, orientation: int) -> Pixels:
    """By EXIF's numbers."""
    if orientation in SIDEWAYS_ORIENTATIONS:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


def band_axis(shape: tuple[int, ...], axes: Axes) -> int:
    """Which end of three unnamed axes holds the bands: 0 or 2."""
    first, middle, last = shape
    if axes != "auto":
        return axes.index("C")
    if min(first, last) <= _COLOUR_BANDS:
        return 0 if first < last else 2
    if (first == middle) != (middle == last):
        return 2 if first == middle else 0
    if 2 * min(first, last) <= min(middle, max(first, last)):
        return 0 if first < last else 2
    raise UnreadableImage(
        f"has shape {shape}, which does not tell the order of its axes. Give --axes HWC or CHW"
    )


def filled(samples: Pixels, missing: Pixels) -> Pixels:
    """With each band's mean where data is missing."""
    if missing.all():
        raise NoData("has no finite pixel: all its data is missing")
    if not missing.any():
        return samples
    means = np.ma.masked_array(samples, np.broadcast_to(missing, samples.shape)).mean((0, 1))
    values = means.filled(0) if samples.dtype.kind == "f" else means.filled(0).round()
    return np.where(missing, values.astype(samples.dtype), samples)


def tidy(pixels: Pixels) -> Pixels:
    """(H, W, C) in this machine's byte order, as integers or finite float32."""
    pixels = np.atleast_3d(pixels)
    Header(pixels.shape[0], pixels.shape[1], pixels.shape[2], pixels.dtype.name).check()
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.kind not in "iuf":
        raise UnreadableImage(f"has samples of type {pixels.dtype}")
    if pixels.dtype.kind != "f":
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore"):
        pixels = pixels.astype(np.float32, copy=False)
    # Float rasters mark missing data as NaN, or as the lowest number of the type.
    return filled(pixels, ~(np.abs(pixels) < 1e38))
