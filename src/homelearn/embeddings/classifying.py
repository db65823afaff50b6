"""An encoder and a classifier as one module, and what it says of each image."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.unit_rows import Indices


class PredictedRows(NamedTuple):
    indices: Indices
    classes: Indices
    """Into the classifier's."""
    confidences: NDArray[np.float64]
    familiar: NDArray[np.bool_]

    def at(self, positions: Indices) -> "PredictedRows":
        return PredictedRows._make(column[positions] for column in self)


class Classes(list[str]):
    """A class for each image, in order. `paths`, `confidences` and `familiar` go with it."""

    def __init__(self, rows: PredictedRows, classes: Sequence[str], names: Sequence[str]) -> None:
        super().__init__(classes[index] for index in rows.classes)
        self.predicted = list(self)
        self.paths = [names[index] for index in rows.indices]
        self.confidences: list[float] = rows.confidences.tolist()
        self.familiar: list[bool] = rows.familiar.tolist()

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@torch.no_grad()
def classify(classifier: Classifier, batches: Iterable[tuple[Any, Any]]) -> PredictedRows:
    """From batches of indices and their embeddings."""
    # Kept tensors would fragment the heap.
    columns: list[list[Any]] = [[] for _ in PredictedRows._fields]
    for indices, rows in batches:
        parts = (np.asarray(indices), *classifier(torch.as_tensor(rows)))
        for column, part in zip(columns, parts, strict=True):
            column += part.tolist()
    return PredictedRows._make(map(np.array, columns))


class ImageClassifier(nn.Module):
    """Maps (N, C, S, S) images in 0..1 to indices into `classes`, confidences, and familiarity.

    One that was fitted to ready embeddings has no encoder, and takes (N, D) rows.
    """

    def __init__(self, encoder: Encoder | None, classifier: Classifier) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier
        self.classes = classifier.classes

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.encoder(images) if self.encoder else images
        outputs: tuple[Tensor, Tensor, Tensor] = self.classifier(rows)
        return outputs

    def predict(self, images: object) -> Classes:
        """For anything that `Encoder.embed` takes. An unreadable image is an error."""
        if self.encoder is None:
            rows = torch.as_tensor(np.array(images, np.float32))
            self.check_width(rows.shape)
            indices = range(len(rows))
            predicted = classify(self.classifier, [(indices, rows)])
            return Classes(predicted, self.classes, [str(index) for index in indices])
        how = self.encoder.preprocessing
        source = open_source(images, how.tile, how.axes)
        predicted = self.classify_source(source, Skipped(tolerated=0))
        return Classes(predicted, self.classes, source.names)

    def classify_source(self, source: Source, skipped: Skipped) -> PredictedRows:
        assert self.encoder
        batches = embed_batches(embedder_of(self.encoder), source, range(len(source)), skipped)
        return classify(self.classifier, batches)

    def check_width(self, shape: Sequence[int]) -> None:
        width = len(self.classifier.centre)
        if tuple(shape[1:]) != (width,):
            raise HomelearnError(
                f"This classifier takes rows of {width} features, not {tuple(shape)}."
            )
