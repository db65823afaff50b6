"""The one decoder behind train, eval and embed: a file in, upright (H, W, C) samples out."""

import io
import math
import os
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from homelearn.errors import HomelearnError

Pixels = NDArray[Any]

MOST_PIXELS = 150_000_000
MOST_BANDS = 512
_TOO_LARGE = f"too large: the limit is {MOST_PIXELS // 10**6} megapixels"

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "TIFF", "JPEG2000", "AVIF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


class UnreadableImage(HomelearnError):
    """One image cannot be used. The message says why, and leaves naming it to the caller."""


def decode(item: object, at_least: int | None = None) -> Pixels:
    """The samples of a path, a file's bytes, a PIL image, an array or a tensor, in their own type.

    Transparent pixels are laid on white. With `at_least`, a large JPEG may be decoded at a
    reduced size of that many pixels a side or more.
    """
    try:
        if isinstance(item, str | os.PathLike):
            with open(item, "rb") as file:
                pixels = _from_file(file, at_least)
        elif isinstance(item, bytes):
            pixels = _from_file(io.BytesIO(item), at_least)
        elif isinstance(item, Image.Image):
            pixels = _from_pillow(item)
        else:
            pixels = _from_array(item)
    except UnreadableImage:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a format that can be read") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(_TOO_LARGE) from error
    except Exception as error:
        # Decoders raise errors of every type on damaged files.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImage(reason) from error
    return _tidy(pixels)


def _from_file(file: IO[bytes], at_least: int | None) -> Pixels:
    head = file.read(26)
    file.seek(0)
    if not head:
        raise UnreadableImage("the file is empty")
    if head[:4] in _TIFF_MAGIC:
        with tifffile.TiffFile(file) as tiff:
            pixels = _from_tiff(tiff)
        if pixels is not None:
            return pixels
        file.seek(0)
    with Image.open(file, formats=_FORMATS) as image:
        _check_size(*image.size)
        if image.format == "PNG" and head[24] == 16:
            # Pillow would keep only the upper byte of 16-bit colour.
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            file.seek(0)
            samples = np.atleast_3d(imagecodecs.png_decode(file.read()))
            return _upright(
                _on_white(samples) if samples.shape[2] % 2 == 0 else samples, orientation
            )
        if at_least is not None:
            image.draft(None, (at_least, at_least))
        return _from_pillow(image)


def _from_pillow(image: Image.Image) -> Pixels:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode in ("F", "I") or image.mode.startswith("I;16"):
        return np.asarray(image)
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        return _on_white(np.asarray(image.convert("LA" if grey else "RGBA")))
    return np.asarray(
        image if image.mode in ("L", "RGB") else image.convert("L" if grey else "RGB")
    )


def _from_tiff(tiff: tifffile.TiffFile) -> Pixels | None:
    """Samples, pages and channels all become bands. Colour encodings are left to Pillow."""
    if not tiff.series:
        raise UnreadableImage("the TIFF file holds no image")
    series = tiff.series[0]
    page = series.keyframe
    rows, columns = series.axes.index("Y"), series.axes.index("X")
    height, width = series.shape[rows], series.shape[columns]
    _check_size(height, width, math.prod(series.shape) // (height * width))
    plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
    inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
    if not plain and page.bitspersample <= 8:
        return None
    samples = np.moveaxis(series.asarray(), (rows, columns), (0, 1)).reshape(height, width, -1)
    if _is_array_saved_as_pages(tiff, series.shape):
        samples = samples.transpose(2, 0, 1)
    if inverted and samples.dtype.kind == "u":
        samples = (2**page.bitspersample - 1) - samples
    marked = len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHA
    if marked and samples.shape[2] in (2, 4) and _looks_like_alpha(samples[:, :, -1]):
        samples = _on_white(samples, page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA)
    return _upright(samples, page.tags.valueof("Orientation", 1))


def _is_array_saved_as_pages(tiff: tifffile.TiffFile, shape: tuple[int, ...]) -> bool:
    """`tifffile.imwrite` stores an (H, W, 5) array as H pages of W×5 unless told otherwise."""
    paged = len(shape) == 3 and "S" not in tiff.series[0].axes
    return bool(tiff.is_shaped and paged and shape[2] < min(shape[:2]))


def _looks_like_alpha(band: Pixels) -> bool:
    # Many writers mark any fourth band as alpha, near infrared too. True alpha is mostly flat.
    opaque = band == _full_scale(band.dtype)
    return bool(opaque.any() and (opaque | (band == 0)).mean() > 0.5)


def _full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def _on_white(samples: Pixels, premultiplied: bool = False) -> Pixels:
    full = _full_scale(samples.dtype)
    colour, alpha = samples[:, :, :-1], samples[:, :, -1:].astype(np.float32) / full
    mixed = (colour if premultiplied else colour * alpha) + full * (1 - alpha)
    if samples.dtype.kind in "iu":
        mixed = mixed.round().clip(max=full)
    flat: Pixels = mixed.astype(samples.dtype)
    return flat


def _upright(samples: Pixels, orientation: int) -> Pixels:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


def _from_array(item: object) -> Pixels:
    if isinstance(item, torch.Tensor):
        item = (item.float() if item.is_floating_point() else item).numpy(force=True)
    array = np.asarray(item)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise UnreadableImage(f"not an image: {type(item).__name__} of shape {array.shape}")
    # The bands are on whichever end is shorter.
    return np.moveaxis(array, 0, 2) if array.ndim == 3 and len(array) < array.shape[2] else array


def _check_size(height: int, width: int, bands: int = 1) -> None:
    if height * width > MOST_PIXELS or height * width * bands > 4 * MOST_PIXELS:
        raise UnreadableImage(_TOO_LARGE)
    if bands > MOST_BANDS:
        raise UnreadableImage(f"has {bands} bands: the limit is {MOST_BANDS}")


def _tidy(pixels: Pixels) -> Pixels:
    pixels = np.atleast_3d(pixels)
    if pixels.size == 0:
        raise UnreadableImage("has no pixels")
    _check_size(*pixels.shape)
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.kind not in "iuf":
        raise UnreadableImage(f"has samples of type {pixels.dtype}")
    if pixels.dtype.kind != "f":
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    pixels = pixels.astype(np.float32)
    # Float rasters mark missing data as NaN, or as the lowest number of the type.
    missing = ~(np.abs(pixels) < 1e38)
    if missing.all():
        raise UnreadableImage("has no finite pixel")
    if missing.any():
        means = np.ma.masked_array(pixels, missing).mean((0, 1)).filled(0)
        pixels = np.where(missing, means, pixels).astype(np.float32)
    return pixels
