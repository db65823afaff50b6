"""Embeddings: rows with their names, labels, splits and groups."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.sources.source import LabelSource, Source, Split


class Embeddings(Result):
    embeddings: NDArray[np.float32]
    indices: list[int]
    """Each row's index in its source. Unreadable images leave gaps."""
    paths: list[str]
    labels: list[str | None]
    splits: list[Split]
    groups: list[str | None]
    label_sources: list[LabelSource | None] | None = None

    @classmethod
    def of(cls, source: Source, indices: list[int], rows: NDArray[np.float32]) -> Self:
        sources = source.label_sources
        return cls(
            embeddings=rows,
            indices=indices,
            paths=[source.names[index] for index in indices],
            labels=[source.labels[index] for index in indices],
            splits=[source.splits[index] for index in indices],
            groups=[source.groups[index] if source.groups else None for index in indices],
            label_sources=[sources[index] for index in indices] if sources else None,
        )

    def blocks(self) -> Blocks:
        count, width = self.embeddings.shape
        return [f"{count} embeddings of {width} features: {some_of(self.paths)}"]
