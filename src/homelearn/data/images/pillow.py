"""The formats that Pillow opens. It keeps only 8 bits of colour, so deeper ones go elsewhere."""

import math
import re
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from homelearn.data.images.raster import (
    SIDEWAYS_ORIENTATIONS,
    Header,
    Pixels,
    Raster,
    on_white,
    upright,
)

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "TIFF", "JPEG2000", "AVIF")
_DEEP_MODES = {"F": "float32", "I": "int32", "I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16"}
_GREY_MODES = ("1", "L", "LA")
_DEEP_NETPBM = re.compile(rb"P[56](?:(?:\s|#.*\n)+\d+){2}(?:\s|#.*\n)+(\d{3,5})\s")
_ROWS_AT_ONCE = 1024
_HEAD_BYTES = 1024
_PNG_DEPTH_OFFSET = 24
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
# From the codestream's start. This byte holds a sign bit, and the first band's depth less 1.
_JPEG2000_DEPTH_OFFSET = 42


def pillow_header(file: IO[bytes]) -> Header:
    head = _head(file)
    with Image.open(file, formats=_FORMATS) as image:
        return image_header(image, _is_deep(head, image))


def image_header(image: Image.Image, is_deep: bool = False) -> Header:
    bands = 1 if image.mode in (*_GREY_MODES, *_DEEP_MODES) else 3
    dtype = "uint16" if is_deep else _DEEP_MODES.get(image.mode, "uint8")
    height, width = _upright_size(image)
    return Header(height, width, bands, dtype)


def read_with_pillow(file: IO[bytes], at_least: int | None) -> Raster:
    head = _head(file)
    with Image.open(file, formats=_FORMATS) as image:
        header = image_header(image)
        header.check()
        if not _is_deep(head, image):
            stored_size = image.size
            if at_least is not None:
                image.draft(None, (at_least, at_least))
            reduced_from = None if image.size == stored_size else (header.height, header.width)
            return Raster(from_pillow(image), reduced_from=reduced_from)
        netpbm = _DEEP_NETPBM.match(head)
        if netpbm:
            file.seek(netpbm.end())
            shape = (header.height, header.width, header.bands)
            content = file.read(2 * math.prod(shape))
            return Raster(np.frombuffer(content, ">u2").reshape(shape))
        orientation = _orientation(image)
        file.seek(0)
        samples = _decode_deep(file.read(), is_png=image.format == "PNG")
        has_alpha = samples.shape[2] % 2 == 0
        if has_alpha:
            samples = on_white(samples)
        return Raster(upright(samples, orientation))


def _decode_deep(content: bytes, is_png: bool) -> Pixels:
    # Machines that train on arrays or 8-bit files need not have it.
    import imagecodecs

    decoder = imagecodecs.png_decode if is_png else imagecodecs.jpeg2k_decode
    samples: Pixels = np.atleast_3d(decoder(content))
    return samples


def from_pillow(image: Image.Image) -> Pixels:
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode in _DEEP_MODES:
        return np.asarray(image)
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == mode else image.convert(mode))
    flat = np.empty((image.height, image.width, len(mode)), np.uint8)
    for top in range(0, image.height, _ROWS_AT_ONCE):
        bottom = min(image.height, top + _ROWS_AT_ONCE)
        rows = image.crop((0, top, image.width, bottom)).convert(f"{mode}A")
        flat[top:bottom] = on_white(np.asarray(rows))
    return flat


def _orientation(image: Image.Image) -> int:
    orientation: int = image.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation


def _upright_size(image: Image.Image) -> tuple[int, int]:
    """Height and width, without decoding any pixel."""
    if image.format == "TIFF":
        # Pillow turns a TIFF's size as it opens the file.
        return image.height, image.width
    if image.format == "PNG" and "exif" not in image.info:
        # Pillow would decode the pixels, to look for EXIF behind them.
        return image.height, image.width
    if _orientation(image) in SIDEWAYS_ORIENTATIONS:
        return image.width, image.height
    return image.height, image.width


def _head(file: IO[bytes]) -> bytes:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    return head


def _is_deep(head: bytes, image: Image.Image) -> bool:
    """Whether the file has more than 8 bits a sample."""
    if image.format == "JPEG2000":
        start = head.find(_JPEG2000_CODESTREAM)
        offset = start + _JPEG2000_DEPTH_OFFSET
        if start < 0 or offset >= len(head):
            return False
        depth = (head[offset] & 0x7F) + 1
        return depth > 8
    if image.format == "PPM":
        netpbm = _DEEP_NETPBM.match(head)
        return netpbm is not None and int(netpbm[1]) > 255
    return image.format == "PNG" and head[_PNG_DEPTH_OFFSET] == 16
