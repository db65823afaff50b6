"""`search`: the images most like some others."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from homelearn.collection.images import (
    THUMBNAIL_SIZE,
    Given,
    open_collection,
    ready_collection,
)
from homelearn.collection.searching import Hit, Neighbours
from homelearn.commands.arguments import check_count, check_output
from homelearn.core.files import PathLike, write_whole
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.stamps import file_stamp
from homelearn.data.images.decode import read_header
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.labels.finder import ImageFinder
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.reports.pictures import data_uri
from homelearn.reports.sheet import Gallery, render_sheet

# A crop by hand is never quite a tile's size.
_MOST_QUERY_SCALE = 1.5


class Match(TypedDict):
    path: str
    similarity: float


class Matches(Result):
    queries: list[str]
    results: list[list[Match]]
    """For each query, the best first."""

    def blocks(self) -> Blocks:
        tables: Blocks = []
        for query, matches in zip(self.queries, self.results, strict=True):
            rows = [[match["path"], f"{match['similarity']:.3f}"] for match in matches]
            tables.append([[f"Like {query}", "Similarity"], *rows])
        return tables


def search(
    run: Given,
    data: object = None,
    like: object = None,
    out: PathLike | None = None,
    *,
    count: int = 10,
    copies: bool = True,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Matches:
    """The `count` images nearest by cosine to each of `like`. `out` is an HTML contact sheet."""
    check_output(out, [".html"], [])
    searcher = open_search(run, data, device=device, network=network, **table)
    return searcher(like, out, count=count, copies=copies)


def open_search(
    run: Given,
    data: object = None,
    *,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> "Searcher":
    """`search` for one collection, which stays open for many queries."""
    if data is None and not table and not isinstance(run, Embeddings) and os.path.isfile(run):
        return _of_file(Path(run).absolute(), file_stamp(os.stat(run)))
    return Searcher(Neighbours(open_collection(run, data, device, network, TableOptions.of(table))))


@lru_cache(maxsize=1)
def _of_file(path: Path, stamp: str) -> "Searcher":
    index_file = path.with_name(f".{path.name}.homelearn-index")
    return Searcher(Neighbours(ready_collection(path), index_file, stamp))


def _check_is_one_tile(item: object, name: str, how: Preprocessing) -> None:
    header = read_header(item, how.axes) if how.tile else None
    if header and max(header.height, header.width) > _MOST_QUERY_SCALE * how.tile:
        raise HomelearnError(
            f"The query {name} has {header.width}x{header.height} pixels, and this run compares "
            f"tiles of {how.tile}. Give a crop, or a tile of DATA, as in slide.tif#x=0,y=0."
        )


class _Query(NamedTuple):
    name: str
    row: Tensor
    item: object = None
    """The image itself, if there are pixels."""


class Searcher:
    def __init__(self, neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        self._collection = neighbours.collection
        self._finder: ImageFinder | None = None

    def __call__(
        self, like: object, out: PathLike | None = None, *, count: int = 10, copies: bool = True
    ) -> Matches:
        """`like` holds paths in the collection, or images, or rows for ready embeddings."""
        given = self._as_list(like)
        if not given:
            raise HomelearnError("Give --like one image or more.")
        count = check_count(count)
        queries = [self._query(each, number) for number, each in enumerate(given)]
        hits = [self._hits(query, count, copies) for query in queries]
        if out is not None:
            check_output(out, [".html"], [])
            write_whole(Path(out), self._sheet(queries, hits))
            log.info(f"Wrote the pictures to {out}")
        results = [[self._match(hit) for hit in of_query] for of_query in hits]
        return Matches(queries=[query.name for query in queries], results=results)

    def _as_list(self, like: Any) -> list[object]:
        if like is None:
            return []
        axes_of_one = 3 if self._collection.reader else 1
        is_image = hasattr(like, "mode") or getattr(like, "ndim", 0) == axes_of_one
        return [like] if is_image or isinstance(like, str | os.PathLike) else list(like)

    def _query(self, given: object, number: int) -> _Query:
        reader = self._collection.reader
        source = self._collection.source
        name = str(number)
        if isinstance(given, str | os.PathLike):
            name = str(os.fspath(given))
            if not reader:
                index = self._collection.index_of[self._image_named(name)]
                return _Query(name, self._neighbours.rows.raw(index))
            if not os.path.isfile(name):
                given = next(source.fetch([source.names.index(self._image_named(name))]))
        if not reader:
            return _Query(name, self._as_row(given, name))
        try:
            _check_is_one_tile(given, name, reader.embedder.preprocessing)
            pixels = reader.embedder.read(given)
        except UnreadableImage as error:
            raise HomelearnError(f"Cannot read the query {name}: {error}") from error
        return _Query(name, torch.from_numpy(reader.embedder.infer(pixels[None])[0]), given)

    def _image_named(self, path: str) -> str:
        source = self._collection.source
        if not self._collection.reader and path in self._collection.index_of:
            return path
        self._finder = self._finder or ImageFinder(source.names, source.root)
        exact = self._finder.exact(path)
        if exact:
            return exact
        names, move = self._finder.by_ending(path)
        if move or len(names) != 1:
            problem = "is no file, and no image" if move or not names else "names several images"
            raise HomelearnError(f"The query {path} {problem} of {source.description}.")
        return names[0]

    def _as_row(self, given: object, name: str) -> Tensor:
        width = len(self._neighbours.rows.centre)
        with suppress(ValueError, TypeError):
            row = torch.tensor(np.array(given, np.float32))
            if row.shape == (width,):
                return row
        raise HomelearnError(f"Query {name} is no path, and no row of {width}.")

    def _hits(self, query: _Query, count: int, copies: bool) -> list[Hit]:
        if copies:
            return self._neighbours.nearest(query.row, count)
        return self._neighbours.nearest_without_copies(query.row, query.item, count)

    def _match(self, hit: Hit) -> Match:
        path = self._collection.embedded.paths[hit.image]
        return Match(path=path, similarity=round(hit.similarity, 6))

    def _sheet(self, queries: Sequence[_Query], hits: Sequence[list[Hit]]) -> bytes:
        collection = self._collection
        pictures = collection.thumbnails([hit.image for of_query in hits for hit in of_query])
        names = list(collection.embedded.paths)
        galleries = []
        for query, of_query in zip(queries, hits, strict=True):
            index = len(names)
            names.append(query.name)
            if collection.pictures:
                pictures[index] = data_uri(collection.pictures.of(query.item, THUMBNAIL_SIZE))
            captions = [(hit.image, f"{hit.similarity:.3f}") for hit in of_query]
            galleries.append(Gallery(f"Like {query.name}", "", [[(index, "The query"), *captions]]))
        note = "Each query, then the most similar images."
        return render_sheet("Search", note, galleries, names, pictures)
