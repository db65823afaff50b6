"""How an image is shown to a detector of small defects: whole, or as overlapping tiles."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from homelearn.data.images.decode import decode
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import PastLimit, Pixels, Raster
from homelearn.data.sources.source import Box
from homelearn.data.sources.tiles import Picture

Shape = tuple[int, int]
"""A height and a width."""

MOST_TILES = 100
# Of a tile, so that a defect on its edge lies inside the next.
LEAST_OVERLAP = 0.1
# Unasked, an image is cut if it is longer or larger than this.
MOST_ASPECT = 4
MOST_WHOLE_SIDE = 1600
_USUAL_TILE = 1000
_USUAL_TILES = 12
_MOST_TILES_ALONG = 48


class Framed(NamedTuple):
    tiles: Pixels
    """(T, C, H, W), prepared."""
    boxes: list[Box]


@dataclass(frozen=True)
class Framing:
    preprocessing: Preprocessing
    shape: Shape
    """Of the network's input."""
    tile: Shape | None
    """In the image's own pixels."""

    def read(self, item: object) -> Framed:
        how = self.preprocessing
        if self.tile is None:
            raster = decode(item, how.least_decoded_side, how.axes)
            height, width = raster.full_size
            whole = how.prepare(raster, self.shape)
            return Framed(whole[None], [Box(0, 0, width, height)])
        with ExitStack() as stack:
            picture = Picture(item, how.axes, stack)
            size = picture.height, picture.width
            boxes = overlapping_boxes(size, self.tile)
            tiles = []
            for tile in picture.tiles(boxes):
                if not isinstance(tile, Raster):
                    raise tile
                tiles.append(how.prepare(tile, self.shape))
        return Framed(np.stack(tiles), boxes)


def fitted_tile(size: Shape, asked: int | None) -> Shape | None:
    """None where images of this size are taken whole, as they are if 0 is asked."""
    height, width = size
    short, long = sorted(size)
    if asked is not None:
        return (min(asked, height), min(asked, width)) if 0 < asked < long else None
    if long <= MOST_ASPECT * short and short * long <= MOST_WHOLE_SIDE**2:
        return None
    area = max(_USUAL_TILE**2, short * long // _USUAL_TILES)
    across = min(short, math.isqrt(area))
    along = max(min(MOST_ASPECT * across, area // across), long // _MOST_TILES_ALONG)
    return (across, along) if height < width else (along, across)


def overlapping_boxes(size: Shape, tile: Shape) -> list[Box]:
    height, width = map(min, size, tile)
    tops, lefts = map(_starts, size, (height, width))
    if len(tops) * len(lefts) > MOST_TILES:
        raise PastLimit(
            f"has {len(tops) * len(lefts):,} tiles: the limit is {MOST_TILES}. "
            "Fit with a larger --tile, or cut the image"
        )
    return [Box(left, top, width, height) for top, left in product(tops, lefts)]


def stitched(maps: Pixels, framed: Framed) -> Pixels:
    """Maps of the whole image, from (T, M, rows, columns). An overlap has the higher value."""
    _, count, rows, columns = maps.shape
    _, _, tile_width, tile_height = framed.boxes[0]
    tops = [round(box.top * rows / tile_height) for box in framed.boxes]
    lefts = [round(box.left * columns / tile_width) for box in framed.boxes]
    whole = np.full((count, max(tops) + rows, max(lefts) + columns), -np.inf, np.float32)
    for top, left, own in zip(tops, lefts, maps, strict=True):
        covered = whole[:, top : top + rows, left : left + columns]
        np.maximum(covered, own, out=covered)
    return whole


def _starts(length: int, tile: int) -> list[int]:
    steps = math.ceil((length - tile) / (tile * (1 - LEAST_OVERLAP)))
    return [step * (length - tile) // max(steps, 1) for step in range(steps + 1)]
