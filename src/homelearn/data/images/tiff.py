"""TIFF, whole or by region. Samples, pages and channels all become bands."""

import math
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
        self.height, self.width = size = max(sizes, key=math.prod)
        self._series: list[Any] = [
            s for s, own in zip(tiff.series, sizes, strict=True) if own == size
        ]
        self._page: Any = self._series[0].keyframe
        for series, own in zip(tiff.series, sizes, strict=True):
            is_preview = series.keyframe.is_reduced or tiff.is_svs or tiff.is_ndpi
            is_preview = is_preview or math.prod(own) <= _PREVIEW_SHARE * math.prod(size)
            if series.dtype != self._series[0].dtype if own == size else not is_preview:
                raise UnreadableImage("holds several images of other sizes or depths: split it")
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
        as_pages = all(self._rows_and_columns(s) == self._paged(s) for s in self._series)
        return self.has_known_colours and self._orientation == 1 and as_pages

    def header(self) -> Header:
        example = self.interpreted(np.ones((1, 1, self._stored_bands), self._page.dtype), False)
        is_turned = self._orientation > 4
        height, width = (self.width, self.height) if is_turned else (self.height, self.width)
        dtype = example.samples.dtype.name
        return Header(height, width, example.samples.shape[2], dtype, example.marks_alpha)

    def whole(self) -> Raster:
        self.header().check()
        parts = [
            np.moveaxis(series.asarray(), self._rows_and_columns(series), (0, 1)).reshape(
                self.height, self.width, -1
            )
            for series in self._series
        ]
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, 2)
        return self.interpreted(upright(samples, self._orientation))

    def region(self, top: int, left: int, height: int, width: int) -> Pixels:
        """As stored: `interpreted` gives any part of it its meaning."""
        Header(height, width, self._stored_bands, "").check()
        pages = [page for series in self._series for page in series.pages]
        parts = [self._region_of(page, top, left, height, width) for page in pages]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 2)

    @property
    def is_tiled(self) -> bool:
        return bool(self._page.is_tiled)

    @property
    def _stored_bands(self) -> int:
        return int(sum(series.size for series in self._series)) // (self.height * self.width)

    def _size(self, series: Any) -> tuple[int, int]:
        rows, columns = self._rows_and_columns(series)
        return series.shape[rows], series.shape[columns]

    @staticmethod
    def _paged(series: Any) -> tuple[int, int]:
        return series.axes.index("Y"), series.axes.index("X")

    def _rows_and_columns(self, series: Any) -> tuple[int, int]:
        """`tifffile.imwrite` stores an (H, W, 5) array as H pages of W×5, and names no axis."""
        if self._tiff.is_shaped and series.ndim == 3 and "Q" in series.axes:
            return (0, 1) if band_axis(series.shape, self._axes) else (1, 2)
        return self._paged(series)

    def _region_of(self, page: Any, top: int, left: int, height: int, width: int) -> Pixels:
        key = page.keyframe
        file = self._tiff.filehandle
        planes, _, rows, columns, samples = key.shaped
        out = np.zeros((planes, height, width, samples), key.dtype)
        if key.is_final:
            dtype = key.dtype.newbyteorder(self._tiff.byteorder)
            for plane, row in np.ndindex(planes, height):
                start = ((plane * rows + top + row) * columns + left) * samples
                file.seek(page.dataoffsets[0] + start * dtype.itemsize)
                out[plane, row] = file.read_array(dtype, width * samples).reshape(width, samples)
            return np.moveaxis(out, 0, 2).reshape(height, width, -1)

        high, wide = (
            (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, columns)
        )
        Header(high, wide, samples, "").check()
        down = -(-rows // high)
        across = -(-columns // wide)
        for plane in range(planes):
            for row in range(top // high, (top + height - 1) // high + 1):
                for column in range(left // wide, (left + width - 1) // wide + 1):
                    index = (plane * down + row) * across + column
                    if not page.databytecounts[index]:
                        continue
                    file.seek(page.dataoffsets[index])
                    content = file.read(page.databytecounts[index])
                    tables = {"jpegtables": key.jpegtables, "jpegheader": key.jpegheader}
                    segment = key.decode(content, index, **tables)[0][0]
                    y = row * high - top
                    x = column * wide - left
                    part = segment[max(0, -y) : height - y, max(0, -x) : width - x]
                    out[plane, max(0, y) :, max(0, x) :][: len(part), : part.shape[1]] = part
        return np.moveaxis(out, 0, 2).reshape(height, width, -1)

    def interpreted(self, samples: Pixels, with_nodata: bool = True) -> Raster:
        page = self._page
        bits = self._page.bitspersample
        if with_nodata and _GDAL_NODATA in page.tags:
            missing = samples == page.nodata
            # One black band is a colour. Only a pixel that has no band at all is missing.
            is_picture = samples.dtype.kind == "u"
            samples = filled(samples, missing.all(2, keepdims=True) if is_picture else missing)
        if page.photometric == PHOTOMETRIC.PALETTE:
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            shown = colours.astype(np.uint8)[samples.astype(np.uint16, copy=False)]
            return Raster(shown.reshape(*samples.shape[:2], -1))
        if isinstance(bits, int) and samples.dtype.kind in "bu":
            white = 2**bits - 1
            if bits < 8:
                samples = (samples * (255 / white)).round().astype(np.uint8)
                white = 255
            if page.photometric == PHOTOMETRIC.MINISWHITE:
                samples = white - samples
            if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] in (4, 5):
                paper = (white - samples[:, :, 3:4]).astype(np.float32) / white
                colour = ((white - samples[:, :, :3]) * paper).round().astype(samples.dtype)
                samples = np.concatenate([colour, samples[:, :, 4:]], 2)
        extra = tuple(page.extrasamples) if samples.shape[2] in (2, 4) else ()
        if extra == (EXTRASAMPLE.ASSOCALPHA,):
            return Raster(on_white(samples, premultiplied=True))
        return Raster(samples, marks_alpha=extra == (EXTRASAMPLE.UNASSALPHA,))
