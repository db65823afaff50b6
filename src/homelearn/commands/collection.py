"""What the tasks work on: RUN and DATA, or ready embeddings in their place."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from homelearn.commands.loading import open_encoder
from homelearn.core.files import PathLike
from homelearn.data.images.fingerprint import FINGERPRINT
from homelearn.data.reading import Skipped, attempt_each
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.embeddings.computing import Embedder, embed_all, fingerprinter, storing_embedder
from homelearn.embeddings.file_source import open_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.store import Store
from homelearn.errors import HomelearnError
from homelearn.models.encoder import StoredEncoder
from homelearn.reports.pictures import data_uri, picture
from homelearn.runs.folder import Run
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.copies import find_copies, merged_groups
from homelearn.tasks.unit_rows import Indices, UnitRows

Given = PathLike | Embeddings
"""A run, or else embeddings: a file of them, or the result of `embed`."""

THUMBNAIL_SIZE = 112


@dataclass(frozen=True)
class Reader:
    """A run, as the way from data to embeddings."""

    run: Run
    device: str

    def open(self, data: object) -> Source:
        how = self.run.manifest().encoder.preprocessing
        if not how.tile:
            return open_source(data)
        with closing(Store(self.run.store_folder, "tiles", "boxes")) as store:
            return open_source(data, how.tile, how.axes, store.remembered)

    @cached_property
    def encoder(self) -> StoredEncoder:
        return open_encoder(self.run, self.device)

    @cached_property
    def embedder(self) -> Embedder:
        return storing_embedder(self.encoder, self.run.store_folder, "trained")

    @cached_property
    def fingerprinter(self) -> Embedder:
        manifest = self.run.manifest()
        return fingerprinter(manifest.encoder.preprocessing, manifest.layout, self.run.store_folder)


@dataclass(frozen=True)
class Collection:
    """A *place* is a row of `embedded`. Nothing is embedded before that is first used."""

    source: Source
    reader: Reader | None
    ready: NDArray[Any] | None = None
    wanted: Sequence[int] | None = None
    """The source's images that belong to it, if not all. Of these, few may be unreadable."""
    known: Embeddings | None = None

    @cached_property
    def embedded(self) -> Embeddings:
        if self.known:
            return self.known
        indices = range(len(self.source)) if self.wanted is None else self.wanted
        if self.reader:
            skipped = Skipped(tolerated=1) if self.wanted is None else Skipped()
            return embed_all(self.reader.embedder, self.source, indices, skipped)
        assert self.ready is not None
        rows = self.ready if self.wanted is None else self.ready[list(indices)]
        return Embeddings.of(self.source, list(indices), rows)

    @cached_property
    def rows(self) -> UnitRows:
        return UnitRows(self.embedded.embeddings)

    def __len__(self) -> int:
        return len(self.embedded.paths)

    def only(self, indices: Sequence[int]) -> "Collection":
        return replace(self, wanted=indices)

    def with_labels(self, labels: Mapping[int, str]) -> "Collection":
        """The images at these places, under these labels."""
        places = sorted(labels)
        own = self.embedded
        rows = Embeddings.of(self.source, [own.indices[p] for p in places], own.embeddings[places])
        return replace(self, known=replace(rows, labels=[labels[place] for place in places]))

    def with_encoder(self, classifier: Classifier) -> ImageClassifier:
        return ImageClassifier(self.reader.encoder.built() if self.reader else None, classifier)

    def fingerprints(
        self, places: Sequence[int] | Indices | None = None
    ) -> NDArray[np.void] | None:
        if self.reader is None:
            return None
        indices = np.array(self.embedded.indices)[slice(None) if places is None else places]
        rising, back = np.unique(indices, return_inverse=True)
        if not len(rising):
            return np.empty(0, FINGERPRINT)
        found = embed_all(self.reader.fingerprinter, self.source, rising.tolist(), Skipped(0))
        records: NDArray[Any] = found.embeddings
        return records if places is None else records[back]

    def groups(self, fingerprints: NDArray[np.void] | None) -> Indices:
        """Those of the source, with copies kept together too."""
        copies = find_copies(self.embedded.embeddings, fingerprints)
        return merged_groups(copies, self.embedded.groups)

    def pictures(self, places: Sequence[int]) -> dict[int, str]:
        """Data URIs of thumbnails. Ready embeddings have none."""
        if self.reader is None:
            return {}
        how = self.reader.fingerprinter.preprocessing
        place_of = {self.embedded.indices[place]: place for place in places}
        found = attempt_each(
            self.source, sorted(place_of), lambda i: picture(i, how, THUMBNAIL_SIZE)
        )
        return {place_of[index]: data_uri(own) for index, own in found if isinstance(own, bytes)}


def open_collection(run: Given, data: object, device: str, network: nn.Module | None) -> Collection:
    if not isinstance(run, Embeddings) and not os.path.isfile(run):
        (folder := Run(run, network)).manifest()
        if data is None:
            raise HomelearnError(f"Give DATA after the run {run}, or a file that `embed` wrote.")
        reader = Reader(folder, device)
        return Collection(reader.open(data), reader)
    if data is not None:
        raise HomelearnError("Embeddings stand in place of both RUN and DATA. Leave out DATA.")
    source, rows = open_embeddings(run if isinstance(run, Embeddings) else Path(run))
    return Collection(source, None, rows)


def check_count(count: object, flag: str = "--count") -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise HomelearnError(f"{flag} must be a whole number of 1 or more, not {count!r}.")
    return int(count)
