"""An encoder and a classifier as one module, and what it says of each image."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.data.reading import Skipped
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import NO_CLASS, Classifier
from homelearn.tasks.sampling import Probabilities
from homelearn.tasks.unit_rows import Indices


class PredictedRows(NamedTuple):
    indices: Indices
    classes: Indices
    """Into the classifier's, or `NO_CLASS`."""
    confidences: NDArray[np.float32]
    familiar: NDArray[np.bool_]
    probabilities: Probabilities

    def at(self, positions: Indices) -> "PredictedRows":
        return PredictedRows._make(column[positions] for column in self)

    def least_certain_first(self) -> "PredictedRows":
        return self.at(self.confidences.argsort(kind="stable"))

    def renumbered(self, numbers: Indices) -> "PredictedRows":
        return self._replace(indices=numbers[self.indices])

    def named(self, classes: Sequence[str]) -> list[str | None]:
        return [None if index == NO_CLASS else classes[index] for index in self.classes.tolist()]


class Classes(list[str | None]):
    """A class for each image, in order, with the other answers as attributes."""

    def __init__(self, rows: PredictedRows, classes: Sequence[str], names: Sequence[str]) -> None:
        super().__init__(rows.named(classes))
        self.predicted = list(self)
        self.paths = [names[index] for index in rows.indices]
        self.confidences: list[float] = rows.confidences.tolist()
        self.familiar: list[bool] = rows.familiar.tolist()
        self.probabilities = rows.probabilities

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"probabilities": self.probabilities.tolist()}


@torch.no_grad()
def classify(classifier: Classifier, batches: Iterable[tuple[Any, Any]]) -> PredictedRows:
    """From batches of indices and their embeddings."""
    kinds = (np.int64, np.int64, np.float32, np.bool_, np.float32)
    # Kept tensors would fragment the heap.
    columns = [bytearray() for _ in kinds]
    for indices, rows in batches:
        parts = (indices, *classifier(torch.as_tensor(rows)))
        for column, part, kind in zip(columns, parts, kinds, strict=True):
            column += np.asarray(part, kind).tobytes()
    flat = PredictedRows._make(map(np.frombuffer, columns, kinds))
    return flat._replace(probabilities=flat.probabilities.reshape(-1, len(classifier.classes)))


class ImageClassifier(nn.Module):
    """Maps (N, C, S, S) images in 0..1 to indices into `classes`, confidences, and familiarity.

    With one class, an unfamiliar image gets the index −1.
    One that was fitted to ready embeddings has no encoder, and takes (N, D) rows.
    """

    def __init__(self, encoder: Encoder | None, classifier: Classifier) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier
        self.classes = classifier.classes

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.encoder(images) if self.encoder else images
        predicted, confidence, is_inlier, _ = self.classifier(rows)
        return predicted, confidence, is_inlier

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
        for name, cause in source.left_out.items():
            if cause.reason is Reason.UNREADABLE:
                Skipped(tolerated=0).add(name, str(cause))
        everything = range(len(source))
        batches = embed_batches(embedder_of(self.encoder), source, everything, Skipped(tolerated=0))
        return Classes(classify(self.classifier, batches), self.classes, source.names)

    def check_width(self, shape: Sequence[int]) -> None:
        width = len(self.classifier.centre)
        if tuple(shape[1:]) != (width,):
            raise HomelearnError(
                f"This classifier takes rows of {width} features, not {tuple(shape)}."
            )
