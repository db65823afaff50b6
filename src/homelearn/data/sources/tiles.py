"""Cutting large images into tiles, which are read by region where the format allows."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product

import msgspec

from homelearn.core.messages import log, track
from homelearn.data.images.decode import Member, as_unreadable, decode, format_of, is_file, opened
from homelearn.data.images.ome import image_stamp
from homelearn.data.images.raster import PastLimit, Pixels, Raster, UnreadableImage, tidy
from homelearn.data.images.tiff import TiffImage, open_tiff
from homelearn.data.options import Axes
from homelearn.data.sources.background import with_content
from homelearn.data.sources.left_out import LeftOut, Reason
from homelearn.data.sources.source import Box, Source, Tile
from homelearn.data.sources.tile_names import tile_name
from homelearn.errors import HomelearnError

MOST_TILES_AN_IMAGE = 1_000_000
SMALLEST_TILE = 8
_MOST_BYTES_KEPT = 2**29

Memory = Callable[[str, Callable[[], bytes]], bytes]
"""Gives what it holds for a file's stamp, or else computes that and keeps it."""


@dataclass(frozen=True)
class _Tiling:
    image_size: tuple[int, int]
    kept: list[Box]
    empty: int


class Picture:
    """An image to cut tiles from."""

    def __init__(self, item: object, axes: Axes, stack: ExitStack) -> None:
        self._tiff = _tiff_with_regions(item, axes, stack)
        self._strip: tuple[int, Pixels] | None = None
        if self._tiff:
            self.height = self._tiff.height
            self.width = self._tiff.width
        else:
            self._whole = decode(item, axes=axes)
            self.height, self.width = self._whole.samples.shape[:2]

    @property
    def decoded_bytes(self) -> int:
        """0 where it is read by region."""
        return 0 if self._tiff else self._whole.samples.nbytes

    def boxes(self, size: int) -> list[Box]:
        """The last row and column overlap the ones before, so that no edge is lost."""
        if math.ceil(self.height / size) * math.ceil(self.width / size) > MOST_TILES_AN_IMAGE:
            raise PastLimit(f"has over the limit of {MOST_TILES_AN_IMAGE:,} tiles")
        height = min(size, self.height)
        width = min(size, self.width)
        tops = [*range(0, self.height - height, size), self.height - height]
        lefts = [*range(0, self.width - width, size), self.width - width]
        return [Box(left, top, width, height) for top, left in product(tops, lefts)]

    def tiles(self, boxes: Iterable[Box]) -> Iterator[Raster | UnreadableImage]:
        for box in boxes:
            try:
                with as_unreadable():
                    tile = self._cut(box)
                    tile = replace(tile, samples=tidy(tile.samples))
            except UnreadableImage as error:
                yield error
            else:
                yield tile

    def _cut(self, box: Box) -> Raster:
        left, top, width, height = box
        if self._tiff is None:
            samples = self._whole.samples[top : top + height, left : left + width]
            return replace(self._whole, samples=samples.copy())
        if self._tiff.is_tiled:
            return self._tiff.interpreted(self._tiff.region(top, left, height, width))
        # Strips are decoded whole, so one read serves a row of tiles.
        if self._strip is None or self._strip[0] != top:
            self._strip = (top, self._tiff.region(top, 0, height, self.width))
        return self._tiff.interpreted(self._strip[1][:, left : left + width].copy())


class SingleTiles:
    """Tiles in any order. An image that must be decoded whole is kept for its other tiles."""

    def __init__(self, source: Source, axes: Axes) -> None:
        self._source = source
        self._axes = axes
        self._kept: dict[str, Picture] = {}
        self._lock = threading.Lock()

    def fetch(self, index: int) -> Raster:
        with ExitStack() as stack:
            (tile,) = self._picture(index, stack).tiles([self._source.tiles[index].box])
        if isinstance(tile, UnreadableImage):
            raise tile
        return tile

    def _picture(self, index: int, stack: ExitStack) -> Picture:
        assert self._source.fetch_whole
        name = self._source.cut_from[index]
        with self._lock:
            picture = self._kept.pop(name, None)
            picture = picture or Picture(self._source.fetch_whole(index), self._axes, stack)
            if picture.decoded_bytes:
                while sum(kept.decoded_bytes for kept in self._kept.values()) > _MOST_BYTES_KEPT:
                    del self._kept[next(iter(self._kept))]
                self._kept[name] = picture
        return picture


def tiled(
    source: Source, size: int, axes: Axes, memory: Memory | None = None, keeps_all: bool = False
) -> Source:
    """Each image's tiles but its empty ones. They share its label and split, and form a group.

    With `keeps_all`, an image that is empty throughout keeps its first tile.
    """
    if size < SMALLEST_TILE:
        raise HomelearnError(f"--tile must be {SMALLEST_TILE} or more.")
    tiles: list[Tile] = []
    images: list[int] = []
    left_out = dict(source.left_out)
    empty = 0
    items = track(source.fetch(range(len(source))), "Finding tiles", len(source))
    for image, item in enumerate(items):
        name = source.names[image]
        file_stamp = image_stamp(item)
        stamp = f"{file_stamp} {size} {axes}" if file_stamp else ""
        find = partial(_find_tiles, item, size, axes)
        try:
            encoded = memory(stamp, find) if memory and stamp else find()
        except UnreadableImage as error:
            left_out[name] = LeftOut(Reason.UNREADABLE, str(error))
            continue
        tiling = msgspec.json.decode(encoded, type=_Tiling)
        boxes = tiling.kept
        if not boxes and keeps_all:
            height, width = tiling.image_size
            boxes = [Box(0, 0, min(size, width), min(size, height))]
        elif not boxes:
            left_out[name] = LeftOut(Reason.BACKGROUND)
        for box in boxes:
            tile_stamp = f"{stamp} {box.top} {box.left}" if stamp else ""
            tiles.append(Tile(tiling.image_size, box, tile_stamp))
            images.append(image)
        empty += tiling.empty + len(tiling.kept) - len(boxes)
    if not tiles:
        first = source.names[0]
        raise HomelearnError(
            f"No tile of {source.description} can be read, and shows anything. "
            f"The first image is {first}: {left_out[first]}"
        )

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        boxes_by_image = defaultdict(list)
        for index in indices:
            boxes_by_image[images[index]].append(tiles[index].box)
        items = source.fetch(list(boxes_by_image))
        for item, boxes in zip(items, boxes_by_image.values(), strict=True):
            with ExitStack() as stack:
                for tile in Picture(item, axes, stack).tiles(boxes):
                    yield tile if isinstance(tile, Raster) else _failing(tile)

    cut_from = [source.names[image] for image in images]
    names = [
        tile_name(name, t.box.left, t.box.top) for name, t in zip(cut_from, tiles, strict=True)
    ]
    groups = source.groups or [None] * len(source)
    rule = f"{len(tiles)} tiles of {size} pixels. {empty} more are empty background, and left out."
    log.info(rule)
    return replace(
        source,
        names=names,
        labels=[source.labels[image] for image in images],
        splits=[source.splits[image] for image in images],
        groups=[groups[image] or source.names[image] for image in images],
        fetch=fetch,
        rules=[*source.rules, rule],
        left_out=left_out,
        tile_size=size,
        tiles=tiles,
        cut_from=cut_from,
        fetch_whole=lambda index: next(source.fetch([images[index]])),
    )


def _tiff_with_regions(item: object, axes: Axes, stack: ExitStack) -> TiffImage | None:
    if not is_file(item):
        return None
    with as_unreadable():
        file = stack.enter_context(opened(item))
        if format_of(file) != "tiff":
            return None
        tiff = TiffImage(stack.enter_context(open_tiff(file)), axes)
        return tiff if tiff.has_regions else None


def _find_tiles(item: object, size: int, axes: Axes) -> bytes:
    with ExitStack() as stack:
        picture = Picture(item, axes, stack)
        boxes = picture.boxes(size)
        kept = list(compress(boxes, with_content(picture.tiles(boxes))))
    tiling = _Tiling((picture.height, picture.width), kept, len(boxes) - len(kept))
    return msgspec.json.encode(tiling)


def _failing(error: UnreadableImage) -> Member:
    def read() -> bytes:
        raise error

    return Member(read)
