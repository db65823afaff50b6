"""TIFF, whole or by region. Samples, pages and channels all become bands."""

import math
from functools import cached_property
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from homelearn.data.images.ome import companion_description
from homelearn.data.images.raster import (
    Header,
    Pixels,
    Raster,
    UnreadableImage,
    band_axis,
    filled,
    on_white,
    upright,
)
from homelearn.data.images.tiff_regions import Segments, region_of
from homelearn.data.options import Axes

_GDAL_NODATA = 42113
_POSITION_AXES = "RM"
_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_JPEG = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
# Another image of at most this share of the area is a preview or a slide's label.
_PREVIEW_SHARE = 0.25
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
# From the codestream's start: the step between the samples of its second band, along a row.
_JPEG2000_SUBSAMPLING_OFFSET = 46


def open_tiff(file: IO[bytes]) -> tifffile.TiffFile:
    # Micro-Manager's own index would join every position's file into one stack.
    start = file.tell()
    tiff = tifffile.TiffFile(file, is_mmstack=False)
    description = companion_description(tiff)
    if description is None:
        return tiff
    file.seek(start)
    return tifffile.TiffFile(file, is_mmstack=False, omexml=description)


class TiffImage:
    def __init__(self, tiff: tifffile.TiffFile, axes: Axes) -> None:
        pictures = [series for series in _own_series(tiff) if not series.keyframe.is_mask]
        if not pictures:
            raise UnreadableImage("the TIFF file holds no image")
        self._tiff = tiff
        self._axes = axes
        self._segments = Segments()
        sizes = [self._size(series) for series in pictures]
        largest = max(sizes, key=math.prod)
        self.height, self.width = largest
        self._series: list[Any] = []
        for series, size in zip(pictures, sizes, strict=True):
            if size == largest:
                self._series.append(series)
                is_allowed = series.dtype == self._series[0].dtype
            else:
                is_allowed = self._is_preview(series, size)
            if not is_allowed:
                raise UnreadableImage("holds several images of other sizes or depths: split it")
        _check_one_place(tiff, self._series)
        self._page: Any = self._series[0].keyframe
        if _GDAL_NODATA in self._page.tags and self._page.dtype.kind == "f":
            # tifffile takes 0 in place of the lowest float32, which is GDAL's usual choice.
            text = self._page.tags.valueof(_GDAL_NODATA).replace(",", ".")
            self._page.nodata = self._page.dtype.type(text)
        masks = (series for series in tiff.series if series.keyframe.is_mask)
        self._mask = next((series for series in masks if series.shape == largest), None)
        self._orientation = int(self._page.tags.valueof("Orientation", 1))

    @property
    def has_known_colours(self) -> bool:
        """YCbCr outside JPEG, and Lab, need a colour library."""
        page = self._page
        known = (*_AS_STORED, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED)
        is_plain = self._stored_bands <= 4 and page.bitspersample == 8
        return page.photometric in known or page.compression in _JPEG or not is_plain

    @property
    def has_regions(self) -> bool:
        """Whether `region` works."""
        as_pages = all(
            self._image_axes(series) == self._page_axes(series) for series in self._series
        )
        return self.has_known_colours and self._orientation == 1 and as_pages

    def header(self) -> Header:
        stored_pixel = np.ones((1, 1, self._stored_bands), self._page.dtype)
        pixel = self.interpreted(stored_pixel, with_nodata=False)
        is_sideways = self._orientation > 4
        return Header(
            height=self.width if is_sideways else self.height,
            width=self.height if is_sideways else self.width,
            bands=pixel.samples.shape[2],
            dtype=pixel.samples.dtype.name,
            marks_alpha=pixel.marks_alpha,
        )

    def whole(self) -> Raster:
        self.header().check()
        parts = []
        for series in self._with_mask:
            part = np.moveaxis(series.asarray(), self._image_axes(series), (0, 1))
            part = part.reshape(self.height, self.width, -1)
            parts.append(part)
        return self.interpreted(upright(_as_bands(parts), self._orientation))

    def region(self, top: int, left: int, height: int, width: int) -> Pixels:
        """As stored: `interpreted` gives any part of it its meaning."""
        Header(height, width, self._stored_bands, "").check()
        pages = [page for series in self._with_mask for page in series.pages]
        box = (top, left, height, width)
        return _as_bands([region_of(page, *box, self._segments) for page in pages])

    @property
    def is_tiled(self) -> bool:
        return bool(self._page.is_tiled)

    @property
    def _with_mask(self) -> list[Any]:
        """GDAL's mask of the pixels that hold data goes along as a last band."""
        return self._series if self._mask is None else [*self._series, self._mask]

    @property
    def _stored_bands(self) -> int:
        return int(sum(series.size for series in self._series)) // (self.height * self.width)

    def _size(self, series: Any) -> tuple[int, int]:
        row_axis, column_axis = self._image_axes(series)
        return series.shape[row_axis], series.shape[column_axis]

    def _is_preview(self, series: Any, size: tuple[int, int]) -> bool:
        is_slide = self._tiff.is_svs or self._tiff.is_ndpi
        is_small = math.prod(size) <= _PREVIEW_SHARE * self.height * self.width
        return bool(series.keyframe.is_reduced or is_slide or is_small)

    @staticmethod
    def _page_axes(series: Any) -> tuple[int, int]:
        return series.axes.index("Y"), series.axes.index("X")

    def _image_axes(self, series: Any) -> tuple[int, int]:
        """The axes of the image's rows and columns, which need not be those of its pages.

        `tifffile.imwrite` stores an (H, W, 5) array as H pages of W×5, and names no axis.
        """
        if self._tiff.is_shaped and series.ndim == 3 and "Q" in series.axes:
            return (0, 1) if band_axis(series.shape, self._axes) == 2 else (1, 2)
        return self._page_axes(series)

    def interpreted(self, samples: Pixels, with_nodata: bool = True) -> Raster:
        page = self._page
        if with_nodata:
            samples = self._without_gaps(samples)
        if self._is_stored_as_ycbcr:
            samples = np.asarray(_ycbcr_image(samples).convert("RGB"))
        # ImageJ stores the look-up table of a stack's first channel as if it were a palette.
        is_stack_of_channels = self._tiff.is_imagej and samples.shape[2] > 1
        if page.photometric == PHOTOMETRIC.PALETTE and not is_stack_of_channels:
            return Raster(_from_palette(samples, page.colormap))
        bits = page.bitspersample
        if isinstance(bits, int) and samples.dtype.kind in "bu":
            white = 2**bits - 1
            if bits < 8:
                samples = (samples * (255 / white)).round().astype(np.uint8)
                white = 255
            if page.photometric == PHOTOMETRIC.MINISWHITE:
                samples = white - samples
            if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] in (4, 5):
                samples = _from_cmyk(samples, white)
        extra = tuple(page.extrasamples) if samples.shape[2] in (2, 4) else ()
        if extra == (EXTRASAMPLE.ASSOCALPHA,):
            return Raster(on_white(samples, premultiplied=True))
        return Raster(samples, marks_alpha=extra == (EXTRASAMPLE.UNASSALPHA,))

    def _without_gaps(self, samples: Pixels) -> Pixels:
        if self._mask is not None:
            samples = filled(samples[:, :, :-1], samples[:, :, -1:] == 0)
        if _GDAL_NODATA not in self._page.tags:
            return samples
        missing = samples == self._page.nodata
        if samples.dtype.kind == "u":
            # In a picture, one black band is a colour. Only a pixel without any band is missing.
            missing = missing.all(2, keepdims=True)
        return filled(samples, missing)

    @cached_property
    def _is_stored_as_ycbcr(self) -> bool:
        """The decoder converts Aperio's YCbCr only where its colours are subsampled."""
        page = self._page
        if page.compression != tifffile.COMPRESSION.APERIO_JP2000_YCBC or self._stored_bands != 3:
            return False
        file = self._tiff.filehandle
        file.seek(max(page.dataoffsets))
        head = file.read(_JPEG2000_SUBSAMPLING_OFFSET + 1)
        return head.startswith(_JPEG2000_CODESTREAM) and head[-1] == 1


def _own_series(tiff: tifffile.TiffFile) -> list[Any]:
    """An OME file may also describe the images in the files beside it."""
    if not tiff.is_ome or not any(series.is_multifile for series in tiff.series):
        return list(tiff.series)
    name = tiff.filename
    return [s for s in tiff.series if any(p and p.parent.filename == name for p in s.pages)]


def _check_one_place(tiff: tifffile.TiffFile, all_series: list[Any]) -> None:
    """Positions on a plate or a slide are no bands, and planes that are missing are no zeros."""
    first = all_series[0]
    sizes = zip(first.axes, first.shape, strict=True)
    positions = math.prod(size for axis, size in sizes if axis in _POSITION_AXES)
    if tiff.is_ome:
        positions *= len(all_series)
    if positions > 1:
        raise UnreadableImage(f"holds {positions} positions: split it into a file for each")
    if tiff.is_ome and any(page is None for page in first.pages):
        raise UnreadableImage("some of its planes are missing, or lie in other files")


def _ycbcr_image(samples: Pixels) -> Image.Image:
    height, width, _ = samples.shape
    return Image.frombytes("YCbCr", (width, height), samples.tobytes())


def _as_bands(parts: list[Pixels]) -> Pixels:
    """A single part is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, 2)


def _from_palette(indices: Pixels, colormap: Pixels) -> Pixels:
    colours = colormap.T
    # The format asks for 16 bits a colour, but some writers store 8.
    if colours.max() > 255:
        colours = colours >> 8
    shown = colours.astype(np.uint8)[indices.astype(np.uint16, copy=False)]
    return shown.reshape(*indices.shape[:2], -1)


def _from_cmyk(inks: Pixels, white: int) -> Pixels:
    """RGB = (white − CMY)·(white − K)/white. A fifth band is kept."""
    paper = (white - inks[:, :, 3:4]).astype(np.float32) / white
    colour = ((white - inks[:, :, :3]) * paper).round().astype(inks.dtype)
    return np.concatenate([colour, inks[:, :, 4:]], 2)
