"""TIFF, whole or by region. Samples, pages and channels all become bands."""

import math
from itertools import product
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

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
from homelearn.data.options import Axes

_GDAL_NODATA = 42113
_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_JPEG = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
# Another image of at most this share of the area is a preview or a slide's label.
_PREVIEW_SHARE = 0.25


class TiffImage:
    def __init__(self, tiff: tifffile.TiffFile, axes: Axes) -> None:
        if not tiff.series:
            raise UnreadableImage("the TIFF file holds no image")
        self._tiff = tiff
        self._axes = axes
        sizes = [self._size(series) for series in tiff.series]
        largest = max(sizes, key=math.prod)
        self.height, self.width = largest
        self._series: list[Any] = []
        for series, size in zip(tiff.series, sizes, strict=True):
            if size == largest:
                self._series.append(series)
                is_allowed = series.dtype == self._series[0].dtype
            else:
                is_allowed = self._is_preview(series, size)
            if not is_allowed:
                raise UnreadableImage("holds several images of other sizes or depths: split it")
        self._page: Any = self._series[0].keyframe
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
        for series in self._series:
            part = np.moveaxis(series.asarray(), self._image_axes(series), (0, 1))
            part = part.reshape(self.height, self.width, -1)
            parts.append(part)
        return self.interpreted(upright(_as_bands(parts), self._orientation))

    def region(self, top: int, left: int, height: int, width: int) -> Pixels:
        """As stored: `interpreted` gives any part of it its meaning."""
        Header(height, width, self._stored_bands, "").check()
        pages = [page for series in self._series for page in series.pages]
        return _as_bands([self._region_of(page, top, left, height, width) for page in pages])

    @property
    def is_tiled(self) -> bool:
        return bool(self._page.is_tiled)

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

    def _region_of(self, page: Any, top: int, left: int, height: int, width: int) -> Pixels:
        key = page.keyframe
        planes, _, _, _, samples = key.shaped
        out = np.zeros((planes, height, width, samples), key.dtype)
        if key.is_final:
            self._read_rows(page, top, left, out)
        else:
            self._read_segments(page, top, left, out)
        return np.moveaxis(out, 0, 2).reshape(height, width, -1)

    def _read_rows(self, page: Any, top: int, left: int, out: Pixels) -> None:
        """Fill (planes, H, W, samples) `out` from a page that lies in the file as a plain array."""
        file = self._tiff.filehandle
        planes, height, width, samples = out.shape
        _, _, rows, columns, _ = page.keyframe.shaped
        dtype = page.keyframe.dtype.newbyteorder(self._tiff.byteorder)
        for plane, row in np.ndindex(planes, height):
            first_pixel = (plane * rows + top + row) * columns + left
            file.seek(page.dataoffsets[0] + first_pixel * samples * dtype.itemsize)
            out[plane, row] = file.read_array(dtype, width * samples).reshape(width, samples)

    def _read_segments(self, page: Any, top: int, left: int, out: Pixels) -> None:
        """Fill (planes, H, W, samples) `out` from the page's tiles or strips that overlap it."""
        key = page.keyframe
        planes, height, width, samples = out.shape
        _, _, rows, columns, _ = key.shaped
        segment_height = key.tilelength if key.is_tiled else key.rowsperstrip
        segment_width = key.tilewidth if key.is_tiled else columns
        Header(segment_height, segment_width, samples, "").check()
        segments_down = math.ceil(rows / segment_height)
        segments_across = math.ceil(columns / segment_width)
        last_row = (top + height - 1) // segment_height
        last_column = (left + width - 1) // segment_width
        for plane, row, column in product(
            range(planes),
            range(top // segment_height, last_row + 1),
            range(left // segment_width, last_column + 1),
        ):
            index = (plane * segments_down + row) * segments_across + column
            if not page.databytecounts[index]:
                continue
            segment = self._segment(page, index)
            # The segment's corner within the region. It is negative if it lies above or left of it.
            y = row * segment_height - top
            x = column * segment_width - left
            part = segment[max(0, -y) : height - y, max(0, -x) : width - x]
            from_corner = out[plane, max(0, y) :, max(0, x) :]
            from_corner[: part.shape[0], : part.shape[1]] = part

    def _segment(self, page: Any, index: int) -> Pixels:
        key = page.keyframe
        file = self._tiff.filehandle
        file.seek(page.dataoffsets[index])
        content = file.read(page.databytecounts[index])
        layers, _, _ = key.decode(
            content, index, jpegtables=key.jpegtables, jpegheader=key.jpegheader
        )
        segment: Pixels = layers[0]
        return segment

    def interpreted(self, samples: Pixels, with_nodata: bool = True) -> Raster:
        page = self._page
        if with_nodata and _GDAL_NODATA in page.tags:
            missing = samples == page.nodata
            is_picture = samples.dtype.kind == "u"
            if is_picture:
                # One black band is a colour. Only a pixel that has no band at all is missing.
                missing = missing.all(2, keepdims=True)
            samples = filled(samples, missing)
        if page.photometric == PHOTOMETRIC.PALETTE:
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
