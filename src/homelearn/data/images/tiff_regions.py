"""A region of one TIFF page, from only the tiles, strips or rows that it touches."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import tifffile

from homelearn.data.images.raster import Header, Pixels

_MOST_BYTES_KEPT = 2**26


class Segments:
    """The last few that were decoded, as each lies under several regions."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, int, int], Pixels] = OrderedDict()
        self._bytes = 0

    def decoded(self, page: Any, index: int) -> Pixels:
        key = (id(page.parent), page.dataoffsets[index], index)
        if key not in self._kept:
            self._kept[key] = _segment(page, index)
            self._bytes += self._kept[key].nbytes
        segment = self._kept[key]
        while self._bytes > _MOST_BYTES_KEPT:
            self._bytes -= self._kept.popitem(last=False)[1].nbytes
        return segment


def region_of(page: Any, top: int, left: int, height: int, width: int, kept: Segments) -> Pixels:
    key = page.keyframe
    planes, _, _, _, samples = key.shaped
    # A sparse file leaves out the blocks that hold no data.
    out = np.full((planes, height, width, samples), key.nodata, key.dtype)
    with _reopened(page.parent.filehandle):
        if key.is_final:
            _read_rows(page, top, left, out)
        else:
            _read_segments(page, top, left, out, kept)
    return np.moveaxis(out, 0, 2).reshape(height, width, -1)


def _read_rows(page: Any, top: int, left: int, out: Pixels) -> None:
    """Fill (planes, H, W, samples) `out` from a page that lies in the file as a plain array."""
    file = page.parent.filehandle
    planes, height, width, samples = out.shape
    _, _, rows, columns, _ = page.keyframe.shaped
    dtype = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
    for plane, row in np.ndindex(planes, height):
        first_pixel = (plane * rows + top + row) * columns + left
        file.seek(page.dataoffsets[0] + first_pixel * samples * dtype.itemsize)
        out[plane, row] = file.read_array(dtype, width * samples).reshape(width, samples)


def _read_segments(page: Any, top: int, left: int, out: Pixels, kept: Segments) -> None:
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
        segment = kept.decoded(page, index)
        # The segment's corner within the region. It is negative if it lies above or left of it.
        y = row * segment_height - top
        x = column * segment_width - left
        part = segment[max(0, -y) : height - y, max(0, -x) : width - x]
        from_corner = out[plane, max(0, y) :, max(0, x) :]
        from_corner[: part.shape[0], : part.shape[1]] = part


def _segment(page: Any, index: int) -> Pixels:
    key = page.keyframe
    file = page.parent.filehandle
    file.seek(page.dataoffsets[index])
    content = file.read(page.databytecounts[index])
    layers, _, _ = key.decode(content, index, jpegtables=key.jpegtables, jpegheader=key.jpegheader)
    segment: Pixels = layers[0]
    return segment


@contextmanager
def _reopened(file: tifffile.FileHandle) -> Iterator[None]:
    """tifffile keeps an image's other files closed."""
    was_closed = file.closed
    file.open()
    try:
        yield
    finally:
        if was_closed:
            file.close()
