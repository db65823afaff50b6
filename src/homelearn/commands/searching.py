"""`search`: the images most like some others."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.commands.collection import (
    THUMBNAIL_SIZE,
    Collection,
    Given,
    check_count,
    open_collection,
)
from homelearn.commands.outputs import check_output
from homelearn.core.files import PathLike, write_whole
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.stamps import file_stamp
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.table_join import Finder
from homelearn.embeddings.index_file import stored_index
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.reports.pictures import data_uri, picture
from homelearn.reports.sheet import Gallery, render_sheet
from homelearn.tasks.copies import find_copies
from homelearn.tasks.index import Index, nearest
from homelearn.tasks.unit_rows import UnitRows

MOST_EXACT_NUMBERS = 2**26
PROBED_SHARE = 0.12
CANDIDATES = 400
MOST_COPIES_PASSED = 20_000


class Match(TypedDict):
    path: str
    similarity: float


class Matches(Result):
    queries: list[str]
    results: list[list[Match]]
    """For each query, the best first."""

    def blocks(self) -> Blocks:
        return [
            [[f"Like {query}", "Similarity"], *([m["path"], f"{m['similarity']:.3f}"] for m in own)]
            for query, own in zip(self.queries, self.results, strict=True)
        ]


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
) -> Matches:
    """The `count` images nearest by cosine to each of `like`. `out` is an HTML contact sheet."""
    check_output(out, [".html"], [])
    return open_search(run, data, device=device, network=network)(
        like, out, count=count, copies=copies
    )


def open_search(
    run: Given, data: object = None, *, device: str = "auto", network: nn.Module | None = None
) -> "Searcher":
    """`search` for one collection, which stays open for many queries."""
    if data is None and not isinstance(run, Embeddings) and os.path.isfile(run):
        return _of_file(Path(run).absolute(), file_stamp(os.stat(run)))
    return Searcher.of(open_collection(run, data, device, network))


@lru_cache(maxsize=1)
def _of_file(path: Path, stamp: str) -> "Searcher":
    collection = open_collection(path, None, "cpu", None)
    return Searcher(collection, path.with_name(f".{path.name}.homelearn-index"), stamp)


class Searcher:
    def __init__(self, collection: Collection, index_file: Path | None, stamp: str) -> None:
        """`stamp` changes when the embeddings do. Without one, they are read to tell."""
        self._collection = collection
        self._index_file = index_file
        self._stamp = stamp

    @classmethod
    def of(cls, collection: Collection) -> Self:
        reader = collection.reader
        return cls(collection, reader.run.store_folder / "search.index" if reader else None, "")

    def __call__(
        self, like: object, out: PathLike | None = None, *, count: int = 10, copies: bool = True
    ) -> Matches:
        """`like` holds paths in the collection, or images, or rows for ready embeddings."""
        is_one = (
            isinstance(like, str | os.PathLike)
            or hasattr(like, "mode")
            or getattr(like, "ndim", 0) == (3 if self._collection.reader else 1)
        )
        queries = [like] if is_one else list(like if like is not None else ())  # type: ignore[call-overload]
        if not queries:
            raise HomelearnError("Give --like one image or more.")
        count = check_count(count)
        names = [_name(query, n) for n, query in enumerate(queries)]
        asked = [self._asked(query, name) for query, name in zip(queries, names, strict=True)]
        found = [
            self.nearest(row, count) if copies else self._without_copies(row, item, count)
            for row, item in asked
        ]
        paths = self._collection.embedded.paths
        results = [[Match(path=paths[p], similarity=round(s, 6)) for p, s in own] for own in found]
        if out is not None:
            check_output(out, [".html"], [])
            write_whole(Path(out), self._sheet(names, [item for _, item in asked], found))
            log.info(f"Wrote the pictures to {out}")
        return Matches(queries=names, results=results)

    def nearest(self, row: Tensor, count: int) -> list[tuple[int, float]]:
        """Indices and cosines."""
        query = F.normalize(row[None])
        count = min(count, len(self._rows))
        if isinstance(self._searched, Tensor):
            similarities, places = nearest(query, self._searched, count)
        else:
            probes = max(8, int(PROBED_SHARE * self._searched.lists.nlist))
            similarities, places = self._searched.search(
                query, count, probes, 2 + CANDIDATES // count
            )
        pairs = zip(places[0].tolist(), similarities[0].clamp(max=1).tolist(), strict=True)
        return [(place, similarity) for place, similarity in pairs if similarity > -2]

    @cached_property
    def _rows(self) -> UnitRows:
        rows = self._collection.embedded.embeddings
        return UnitRows(rows, centre=torch.zeros(rows.shape[1]))

    @cached_property
    def _searched(self) -> Tensor | Index:
        if self._rows.rows.size <= MOST_EXACT_NUMBERS:
            return self._rows[:]
        return stored_index(self._rows, self._index_file, self._stamp)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._collection.source.names, self._collection.source.root)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._collection.embedded.paths)}

    def _asked(self, query: object, name: str) -> tuple[Tensor, object]:
        """Its row, and the image itself if there are pixels."""
        reader = self._collection.reader
        source = self._collection.source
        is_path = isinstance(query, str | os.PathLike)
        if is_path and not (reader and os.path.isfile(name)):
            matches = [name] if not reader and name in self._places else self._finder.matches(name)
            if len(matches) != 1:
                problem = "names several images" if matches else "is no file, and no image"
                raise HomelearnError(f"The query {name} {problem} of {source.description}.")
            if not reader:
                return self._rows.raw(self._places[matches[0]]), None
            query = next(source.fetch([source.names.index(matches[0])]))
        if not reader:
            with suppress(ValueError, TypeError):
                if (
                    row := torch.tensor(np.array(query, np.float32))
                ).shape == self._rows.centre.shape:
                    return row, None
            raise HomelearnError(
                f"Query {name} is no path, and no row of {len(self._rows.centre)}."
            )
        try:
            return torch.from_numpy(
                reader.embedder.infer(reader.embedder.read(query)[None])[0]
            ), query
        except UnreadableImage as error:
            raise HomelearnError(f"Cannot read the query {name}: {error}") from error

    def _without_copies(self, row: Tensor, item: object, count: int) -> list[tuple[int, float]]:
        """Neither of the query, nor of a better match."""
        collection = self._collection
        wanted = 2 * count + 30
        while True:
            found = self.nearest(row, wanted)
            places = [place for place, _ in found]
            fingerprints: NDArray[Any] | None = collection.fingerprints(places)
            if collection.reader and fingerprints is not None:
                own = collection.reader.fingerprinter.read(item)
                fingerprints = np.concatenate([own[None], fingerprints])
            groups = find_copies(torch.cat([row[None], self._rows.raw(places)]), fingerprints)
            kept = [each for n, each in enumerate(found, 1) if groups[n] == n]
            if len(kept) >= count or len(found) < wanted or wanted > MOST_COPIES_PASSED:
                return kept[:count]
            wanted *= 8

    def _sheet(
        self,
        names: Sequence[str],
        items: Sequence[object],
        found: Sequence[list[tuple[int, float]]],
    ) -> bytes:
        collection = self._collection
        galleries = []
        pictures = collection.pictures([place for own in found for place, _ in own])
        for place, (name, item, own) in enumerate(
            zip(names, items, found, strict=True), len(collection)
        ):
            if collection.reader:
                how = collection.reader.embedder.preprocessing
                pictures[place] = data_uri(picture(item, how, THUMBNAIL_SIZE))
            row = [(place, "The query"), *((p, f"{similarity:.3f}") for p, similarity in own)]
            galleries.append(Gallery(f"Like {name}", "", [row]))
        paths = [*collection.embedded.paths, *names]
        return render_sheet(
            "Search", "Each query, then the most similar images.", galleries, paths, pictures
        )


def _name(query: object, number: int) -> str:
    return str(os.fspath(query)) if isinstance(query, str | os.PathLike) else str(number)
