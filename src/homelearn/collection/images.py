"""What the tasks work on: RUN and DATA, or ready embeddings in their place."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import nn

from homelearn.collection.reader import Reader
from homelearn.core.files import PathLike
from homelearn.data.images.fingerprint import FINGERPRINT
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.labels.locating import Locator
from homelearn.data.labels.options import NO_OPTIONS, TableOptions
from homelearn.data.reading import Skipped, attempt_each
from homelearn.data.sources.source import Source
from homelearn.embeddings.computing import embed_all
from homelearn.embeddings.file_source import open_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.reports.pictures import Pictures, data_uri
from homelearn.runs.folder import Run
from homelearn.tasks.unit_rows import Indices, UnitRows, check_directions_suffice

Given = PathLike | Embeddings
"""A run, or else embeddings: a file of them, or the result of `embed`."""

THUMBNAIL_SIZE = 112


@dataclass(frozen=True)
class Collection:
    """Its indices count the rows of `embedded`, which lacks the source's unreadable images.

    Nothing is embedded before that is first used.
    """

    source: Source
    reader: Reader | None
    ready: NDArray[Any] | None = None
    """A row for each image of the source, where there is no reader."""
    wanted: Sequence[int] | None = None
    """The source's images that belong to it, if not all. Of these, few may be unreadable."""
    computed: Embeddings | None = None
    """`embedded`, if it is at hand already."""

    @cached_property
    def embedded(self) -> Embeddings:
        if self.computed is not None:
            return self.computed
        in_source = range(len(self.source)) if self.wanted is None else self.wanted
        if self.reader:
            skipped = Skipped(tolerated=1) if self.wanted is None else Skipped()
            return embed_all(self.reader.embedder, self.source, in_source, skipped)
        assert self.ready is not None
        rows = self.ready if self.wanted is None else self.ready[list(in_source)]
        return Embeddings.of(self.source, list(in_source), rows)

    @cached_property
    def rows(self) -> UnitRows:
        return UnitRows(self.embedded.embeddings)

    @cached_property
    def in_source(self) -> Indices:
        """Each row's index in the source."""
        return np.array(self.embedded.indices)

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.embedded.paths)}

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.source, has_pixels=self.reader is not None)

    @property
    def preprocessing(self) -> Preprocessing | None:
        """Ready embeddings have none."""
        return self.reader.fingerprinter.preprocessing if self.reader else None

    def __len__(self) -> int:
        return len(self.embedded.paths)

    def only(self, in_source: Sequence[int]) -> Self:
        return replace(self, wanted=in_source)

    def part(self, indices: Indices, source: Source) -> Self:
        """These rows, with the labels and groups that `source` gives the same images."""
        rows = self.embedded.embeddings[indices]
        computed = Embeddings.of(source, self.in_source[indices].tolist(), rows)
        return replace(self, source=source, computed=computed)

    def fingerprints(
        self, indices: Sequence[int] | Indices | None = None
    ) -> NDArray[np.void] | None:
        """Ready embeddings have none."""
        if self.reader is None:
            return None
        in_source = self.in_source if indices is None else self.in_source[indices]
        rising, order = np.unique(in_source, return_inverse=True)
        if not len(rising):
            return np.empty(0, FINGERPRINT)
        read = embed_all(self.reader.fingerprinter, self.source, rising.tolist(), Skipped(0))
        records: NDArray[Any] = read.embeddings
        return records if indices is None else records[order]

    @cached_property
    def pictures(self) -> Pictures | None:
        """Ready embeddings have none."""
        return Pictures(self.source, self.preprocessing) if self.preprocessing else None

    def thumbnails(self, indices: Sequence[int]) -> dict[int, str]:
        """As data URIs. Ready embeddings have none."""
        if self.pictures is None:
            return {}
        index_of = {self.embedded.indices[index]: index for index in indices}
        pictures = thumbnails(self.pictures, list(index_of))
        return {index_of[in_source]: uri for in_source, uri in pictures.items()}


def thumbnails(pictures: Pictures, indices: Sequence[int]) -> dict[int, str]:
    """As data URIs, without those that cannot be read."""
    attempts = attempt_each(
        pictures.source, sorted(indices), lambda item: pictures.of(item, THUMBNAIL_SIZE)
    )
    return {index: data_uri(content) for index, content in attempts if isinstance(content, bytes)}


def open_collection(
    run: Given,
    data: object,
    device: str,
    network: nn.Module | None,
    table: TableOptions = NO_OPTIONS,
) -> Collection:
    if isinstance(run, Embeddings) or os.path.isfile(run):
        if data is not None:
            raise HomelearnError("Embeddings stand in place of both RUN and DATA. Leave out DATA.")
        return ready_collection(run, table)
    reader = Reader(Run(run, network), device)
    # A wrong RUN is named before a missing DATA.
    reader.run.manifest()
    if data is None:
        raise HomelearnError(f"Give DATA after the run {run}, or a file that `embed` wrote.")
    return Collection(reader.open(data, table), reader)


def ready_collection(given: Given, table: TableOptions = NO_OPTIONS) -> Collection:
    source, rows = open_embeddings(given if isinstance(given, Embeddings) else Path(given))
    table.check_unused(source.description)
    check_directions_suffice(rows, source.description)
    return Collection(source, None, rows)
