"""A saved classifier, with the images or the ready embeddings that it is given."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from homelearn.collection.images import Collection, ready_collection
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.labels.options import TableOptions
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError


@dataclass(frozen=True)
class ModelInput:
    model: ImageClassifier
    source: Source
    ready: Collection | None

    @classmethod
    def open(cls, model: ImageClassifier, data: object, options: TableOptions) -> Self:
        if model.encoder and not isinstance(data, Embeddings):
            how = model.encoder.preprocessing
            return cls(model, open_source(data, how.tile, how.axes, table=options), None)
        if isinstance(data, Embeddings) or (
            isinstance(data, str | os.PathLike) and os.path.isfile(data)
        ):
            ready = ready_collection(data, options)
            model.check_width(ready.embedded.embeddings.shape)
            return cls(model, ready.source, ready)
        raise HomelearnError(
            "This classifier was fitted to ready embeddings, and takes a file of them."
        )

    @property
    def preprocessing(self) -> Preprocessing | None:
        """None for ready embeddings."""
        encoder = self.model.encoder
        return encoder.preprocessing if encoder and self.ready is None else None

    def batches(self, indices: Sequence[int]) -> Iterator[tuple[Sequence[int], NDArray[Any]]]:
        """Indices with their rows, without the unreadable images."""
        if self.ready is None:
            assert self.model.encoder
            embedder = embedder_of(self.model.encoder)
            yield from embed_batches(embedder, self.source, indices, Skipped(tolerated=1))
            return
        rows = self.ready.rows
        # Whole blocks need no copying.
        if len(indices) < len(rows):
            rows = rows.subset(np.array(indices))
        for block in rows.blocks():
            yield indices[block], rows.raw(block).numpy()
