"""The one decoder behind every command: an item in, upright (H, W, C) samples out.

An item is a path, a file's bytes, an archive's member, a PIL image, an array, a tensor or a Raster.
"""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import distributions
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from homelearn.data.images.dicom import dicom_header, read_dicom
from homelearn.data.images.pillow import from_pillow, image_header, pillow_header, read_with_pillow
from homelearn.data.images.raster import (
    TOO_LARGE,
    Header,
    Pixels,
    Raster,
    UnreadableImage,
    band_axis,
    on_white,
    tidy,
)
from homelearn.data.images.tiff import TiffImage, open_tiff
from homelearn.data.options import Axes

# Raise it when any file comes to give other samples, so that no stored row outlives the change.
_VERSION = 2
_LIBRARIES = ("pillow", "tifffile", "imagecodecs", "pydicom")
# DICOM's signature ends last, after a preamble of 128 bytes.
SIGNATURE_BYTES = 132
_SIGNATURES = re.compile(
    rb"(?P<dicom>.{128}DICM)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<npy>\x93NUMPY)"
    rb"|(?P<heif>.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1(?!.{4,24}avif)))"
    rb"|(?P<pillow>\xff\xd8\xff|\x89PNG|RIFF.{4}WEBP|BM.{4}\0{4}|GIF8|P[1-6f]\s[\s#\d]"
    rb"|.{4}jP  |\xff\x4f\xff\x51|.{4}ftyp(?:avi[fs]|m[is]f1))",
    re.DOTALL,
)
_NOT_AN_IMAGE = "not an image in a format that can be read"


@dataclass(frozen=True)
class Member:
    """A file in an archive, which is read only when it is decoded."""

    read: Callable[[], bytes]


def decode(item: object, at_least: int | None = None, axes: Axes = "auto") -> Raster:
    """With `at_least`, a large JPEG may be decoded at that many pixels a side, or more."""
    with as_unreadable():
        if isinstance(item, Raster):
            raster = item
        elif isinstance(item, Image.Image):
            raster = Raster(from_pillow(item))
        elif is_file(item):
            with opened(item) as file:
                raster = _from_file(file, at_least, axes)
        else:
            raster = Raster(_from_array(item, axes))
        return replace(raster, samples=tidy(raster.samples))


@cache
def decoder_identity() -> list[object]:
    """A library that is not installed has decoded nothing."""
    installed = [found for name in _LIBRARIES for found in distributions(name=name)]
    return [_VERSION, *(library.version for library in installed)]


def read_header(item: object, axes: Axes = "auto") -> Header:
    with as_unreadable():
        if isinstance(item, Image.Image):
            return image_header(item)
        if isinstance(item, Raster):
            return _header_of(item)
        if not is_file(item):
            return _header_of(Raster(_from_array(item, axes)))
        with opened(item) as file:
            match format_of(file):
                case "tiff":
                    with open_tiff(file) as tiff:
                        return TiffImage(tiff, axes).header()
                case "dicom":
                    return dicom_header(file)
                case "heif":
                    return _heif_header(_open_heif(file))
                case "npy":
                    return _npy_header(file, axes)
            return pillow_header(file)


def is_file(item: object) -> bool:
    return isinstance(item, str | os.PathLike | bytes | Member)


def opened(item: Any) -> IO[bytes]:
    if isinstance(item, Member):
        return io.BytesIO(item.read())
    if isinstance(item, bytes):
        return io.BytesIO(item)
    return open(item, "rb")


def format_of(file: IO[bytes]) -> str:
    """By content, whatever the file is called."""
    head = file.read(SIGNATURE_BYTES)
    file.seek(0)
    match = _SIGNATURES.match(head)
    if not match:
        raise UnreadableImage(_NOT_AN_IMAGE if head else "the file is empty")
    return str(match.lastgroup)


def is_picture(head: bytes) -> bool:
    """Whether a file that begins so is an image, and not merely an array."""
    match = _SIGNATURES.match(head)
    return match is not None and match.lastgroup != "npy"


@contextmanager
def as_unreadable() -> Iterator[None]:
    """Decoders raise errors of every type on damaged files."""
    try:
        yield
    except UnreadableImage:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(_NOT_AN_IMAGE) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(TOO_LARGE) from error
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImage(reason) from error


def _from_file(file: IO[bytes], at_least: int | None, axes: Axes) -> Raster:
    match format_of(file):
        case "tiff":
            with open_tiff(file) as tiff:
                image = TiffImage(tiff, axes)
                if image.has_known_colours:
                    return image.whole()
            file.seek(0)
        case "dicom":
            return read_dicom(file)
        case "heif":
            return _read_heif(file)
        case "npy":
            _npy_header(file, axes).check()
            file.seek(0)
            return Raster(_from_array(np.load(file, allow_pickle=False), axes))
    return read_with_pillow(file, at_least)


def _from_array(item: Any, axes: Axes) -> Pixels:
    if hasattr(item, "detach"):
        if item.is_floating_point():
            item = item.float()
        item = item.numpy(force=True)
    array = np.asarray(item)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise UnreadableImage(f"not an image: {type(item).__name__} of shape {array.shape}")
    if array.ndim == 2:
        return array[:, :, None]
    if band_axis(array.shape, axes) == 0:
        return np.moveaxis(array, 0, 2)
    return array


def _header_of(raster: Raster) -> Header:
    height, width, bands = raster.samples.shape
    return Header(height, width, bands, raster.samples.dtype.name, raster.marks_alpha)


def _npy_header(file: IO[bytes], axes: Axes) -> Header:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    # It has the shape and type of the file's array, and takes no memory.
    stand_in = np.broadcast_to(np.zeros((), dtype), shape)
    return _header_of(Raster(_from_array(stand_in, axes)))


def _open_heif(file: IO[bytes]) -> Any:
    try:
        import pillow_heif
    except ImportError:
        raise UnreadableImage("HEIC needs the package pillow-heif") from None

    return pillow_heif.open_heif(file, convert_hdr_to_8bit=False)


def _read_heif(file: IO[bytes]) -> Raster:
    heif = _open_heif(file)
    _heif_header(heif).check()
    # A view would outlive the library's buffer.
    samples = np.atleast_3d(np.array(heif))
    if heif.has_alpha:
        samples = on_white(samples, heif.premultiplied_alpha)
    return Raster(samples)


def _heif_header(heif: Any) -> Header:
    width, height = heif.size
    dtype = "uint8" if heif.info["bit_depth"] == 8 else "uint16"
    bands = 3 if heif.mode.startswith("RGB") else 1
    return Header(height, width, bands, dtype)
