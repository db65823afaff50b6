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
_ROWS_JUDGED_FOR_ALPHA = 512
# Float rasters mark missing data as NaN, or as the lowest number of the type, about −3.4e38.
_NO_DATA_MAGNITUDE = 1e38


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
        if pixels == 0 or self.bands == 0:
            raise UnreadableImage("has no pixels")


@dataclass(frozen=True)
class Raster:
    samples: Pixels
    """Upright, (H, W, C)."""
    marks_alpha: bool = False
    """The file calls its last band alpha. Many writers call any fourth band so."""
    reduced_from: tuple[int, int] | None = None
    """The full size, if the image was decoded at a smaller one."""
    is_in_units: bool = False
    """The file gives its values a scale, such as Hounsfield's, so their type says nothing."""

    @property
    def full_size(self) -> tuple[int, int]:
        """The height and width of the upright image, at its full resolution."""
        height, width = self.samples.shape[:2]
        return self.reduced_from or (height, width)

    def looks_transparent(self) -> bool:
        """True alpha is flat, or fully opaque wherever it shows. A stain or infrared is graded."""
        stride = 1 + len(self.samples) // _ROWS_JUDGED_FOR_ALPHA
        band = self.samples[::stride, :, -1]
        opaque = (band == full_scale(band.dtype)).sum()
        is_flat = band.min() == band.max() > 0
        is_mostly_opaque = 2 * opaque > np.count_nonzero(band)
        return self.marks_alpha and bool(is_flat or is_mostly_opaque)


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
        if not premultiplied:
            colour = colour * alpha
        mixed = colour + full * (1 - alpha)
        if samples.dtype.kind in "iu":
            mixed = mixed.round().clip(max=full)
        flat[top : top + _ROWS_AT_ONCE] = mixed
    return flat


def upright(samples: Pixels, orientation: int) -> Pixels:
    """By EXIF's numbers."""
    if orientation in SIDEWAYS_ORIENTATIONS:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples


def band_axis(shape: tuple[int, ...], axes: Axes) -> int:
    """Which end of three unnamed axes holds the bands: 0 or 2."""
    first, middle, last = shape
    if axes != "auto":
        return axes.index("C")
    shorter_end = 0 if first < last else 2
    shorter, longer = sorted((first, last))
    if shorter <= _COLOUR_BANDS:
        return shorter_end
    if first == middle and middle != last:
        return 2
    if first != middle and middle == last:
        return 0
    if 2 * shorter <= min(middle, longer):
        return shorter_end
    raise UnreadableImage(
        f"has shape {shape}, which does not tell the order of its axes. Give --axes HWC or CHW"
    )


def filled(samples: Pixels, missing: Pixels) -> Pixels:
    """With each band's mean where data is missing."""
    if missing.all():
        raise NoData("has no finite pixel: all its data is missing")
    if not missing.any():
        return samples
    present = np.ma.masked_array(samples, np.broadcast_to(missing, samples.shape))
    means = present.mean((0, 1)).filled(0)
    if samples.dtype.kind != "f":
        means = means.round()
    return np.where(missing, means.astype(samples.dtype), samples)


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
    # NaN fails every comparison, so negating this one catches it too.
    missing = ~(np.abs(pixels) < _NO_DATA_MAGNITUDE)
    return filled(pixels, missing)
