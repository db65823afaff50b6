"""Cutting large images into tiles, which are read by region where the format allows."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import compress, groupby, product

import numpy as np
import tifffile

from homelearn.core.messages import log, track
from homelearn.core.stamps import settled_stamp
from homelearn.data.images.decode import Member, as_unreadable, decode, format_of, is_file, opened
from homelearn.data.images.raster import NoData, PastLimit, Pixels, Raster, UnreadableImage, tidy
from homelearn.data.images.tiff import TiffImage
from homelearn.data.options import Axes
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError

MOST_TILES_AN_IMAGE = 1_000_000
SMALLEST_TILE = 8
# A tile is background if it varies by at most this share of its image's contrast, and lies
# within twice as much of the image's darkest or brightest level.
BACKGROUND_SHARE = 0.05
_CELLS = 16

Place = tuple[int, int]
"""Top, then left."""
Memory = Callable[[str, Callable[[], bytes]], bytes]
"""Gives what it holds for a file's stamp, or else computes that and keeps it."""


class _Picture:
    def __init__(self, item: object, axes: Axes, stack: ExitStack) -> None:
        self._tiff: TiffImage | None = None
        with as_unreadable():
            if is_file(item) and format_of(file := stack.enter_context(opened(item))) == "tiff":
                tiff = TiffImage(stack.enter_context(tifffile.TiffFile(file)), axes)
                self._tiff = tiff if tiff.has_regions else None
        if self._tiff:
            self.height = self._tiff.height
            self.width = self._tiff.width
        else:
            self._whole = decode(item, axes=axes)
            self.height, self.width = self._whole.samples.shape[:2]

    def places(self, size: int) -> list[Place]:
        """The last row and column overlap the ones before, so that no edge is lost."""
        sides = self.height, self.width
        if -(-sides[0] // size) * -(-sides[1] // size) > MOST_TILES_AN_IMAGE:
            raise PastLimit(f"has over the limit of {MOST_TILES_AN_IMAGE:,} tiles")
        tops, lefts = ([*range(0, side - size, size), max(0, side - size)] for side in sides)
        return list(product(tops, lefts))

    def tiles(self, places: Iterable[Place], size: int) -> Iterator[Raster | UnreadableImage]:
        height = min(size, self.height)
        width = min(size, self.width)
        strip: tuple[int, Pixels] | None = None
        for top, left in places:
            try:
                with as_unreadable():
                    if self._tiff is None:
                        part = self._whole.samples[top : top + height, left : left + width].copy()
                        tile = replace(self._whole, samples=part)
                    elif self._tiff.is_tiled:
                        tile = self._tiff.interpreted(self._tiff.region(top, left, height, width))
                    else:
                        # Strips are decoded whole, so one read serves a row of tiles.
                        if strip is None or strip[0] != top:
                            strip = top, self._tiff.region(top, 0, height, self.width)
                        tile = self._tiff.interpreted(strip[1][:, left : left + width].copy())
                    tile = replace(tile, samples=tidy(tile.samples))
            except UnreadableImage as error:
                yield error
            else:
                yield tile


def tiled(source: Source, size: int, axes: Axes, memory: Memory | None = None) -> Source:
    """Each image's tiles but its empty ones. They share its label and split, and form a group."""
    if size < SMALLEST_TILE:
        raise HomelearnError(f"--tile must be {SMALLEST_TILE} or more.")
    tiles: list[tuple[int, Place]] = []
    left_out = dict(source.left_out)
    empty = 0
    stamps = list[str]()
    items = track(source.fetch(range(len(source))), "Finding tiles", len(source))
    for index, item in enumerate(items):
        stamp = (own := settled_stamp(item)) and f"{own} {size} {axes}"
        find = partial(_find_tiles, item, size, axes)
        try:
            found = json.loads(memory(stamp, find) if memory and stamp else find())
        except UnreadableImage as error:
            left_out[source.names[index]] = str(error)
            log.warning(f"Skipped {source.names[index]}: {error}")
            continue
        tiles += [(index, (top, left)) for top, left in found["kept"]]
        stamps += [stamp and f"{stamp} {top} {left}" for top, left in found["kept"]]
        empty += found["empty"]
    if not tiles:
        raise HomelearnError(f"No tile of {source.description} can be read, and shows anything.")

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        wanted = {
            image: [place for _, place in own]
            for image, own in groupby((tiles[index] for index in indices), lambda tile: tile[0])
        }
        for item, places in zip(source.fetch(list(wanted)), wanted.values(), strict=True):
            with ExitStack() as stack:
                for tile in _Picture(item, axes, stack).tiles(places, size):
                    yield tile if isinstance(tile, Raster) else _failing(tile)

    images = [image for image, _ in tiles]
    names = [f"{source.names[image]}#x={left},y={top}" for image, (top, left) in tiles]
    groups = source.groups or [None] * len(source)
    rule = f"{len(tiles)} tiles of {size} pixels. {empty} more are empty background, and left out."
    log.info(rule)
    return replace(
        source,
        names=names,
        labels=[
            source.tile_labels.get(n, source.labels[i]) for n, i in zip(names, images, strict=True)
        ],
        splits=[source.splits[image] for image in images],
        groups=[groups[image] or source.names[image] for image in images],
        fetch=fetch,
        rules=[*source.rules, rule],
        left_out=left_out,
        tile=size,
        tile_stamps=stamps,
    )


def _find_tiles(item: object, size: int, axes: Axes) -> bytes:
    with ExitStack() as stack:
        places = (picture := _Picture(item, axes, stack)).places(size)
        kept = list(compress(places, _with_content(picture.tiles(places, size))))
    return json.dumps({"kept": kept, "empty": len(places) - len(kept)}).encode()


def _with_content(tiles: Iterable[Raster | UnreadableImage]) -> Pixels:
    """Which tiles are no background. A damaged one is kept, to be named when it is read."""
    figures = []
    damaged = []
    for tile in tiles:
        if isinstance(tile, PastLimit):
            raise tile
        damaged.append(not isinstance(tile, Raster | NoData))
        figures.append(_levels(tile.samples) if isinstance(tile, Raster) else (np.nan,) * 4)
    darkest, brightest, level, variation = np.array(figures).T
    is_kept = np.array(damaged)
    if not np.isnan(level).all():
        low = np.nanmin(darkest)
        high = np.nanmax(brightest)
        limit = BACKGROUND_SHARE * (high - low)
        is_extreme = np.minimum(level - low, high - level) <= 2 * limit
        is_kept |= (variation > 0) & ~(is_extreme & (variation <= limit))
    return is_kept


def _levels(samples: Pixels) -> tuple[float, float, float, float]:
    """Of cells' mean brightness, the least, greatest and mean; and how much any band varies."""
    step = 1 + min(samples.shape[:2]) // 128
    bands = np.ascontiguousarray(samples[::step, ::step].transpose(2, 0, 1), np.float32)
    high, wide = (max(1, side // _CELLS) for side in bands.shape[1:])
    whole = bands[:, : bands.shape[1] // high * high, : bands.shape[2] // wide * wide]
    rows = whole.reshape(len(bands), -1, high, whole.shape[2]).mean(2)
    cells = sum(rows[:, :, start::wide] for start in range(wide)) / np.float32(wide)
    variation = max(np.ptp(cells, axis=(1, 2)).max(), bands.std((1, 2)).max())
    grey = cells.mean(0)
    return float(grey.min()), float(grey.max()), float(grey.mean()), float(variation)


def _failing(error: UnreadableImage) -> Member:
    def read() -> bytes:
        raise error

    return Member(read)
