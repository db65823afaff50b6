"""An encoder and a classifier as one module, and what it says of each image."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.core.results import Blocks, Result
from homelearn.data.reading import Skipped
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import NO_CLASS, Answers, Classifier
from homelearn.tasks.sampling import Probabilities
from homelearn.tasks.shift import OF_ANOTHER_KIND, Corrector, without_shift
from homelearn.tasks.unit_rows import Indices

# Images are judged together in runs of about this many, which bounds the memory.
ROWS_A_BATCH = 4000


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


class Shift(Result):
    """How images as a whole differ from those that a saved classifier was fitted on."""

    shifted: bool | None
    """None if the classifier cannot tell."""
    changes: list[str]

    def blocks(self) -> Blocks:
        if not self.changes:
            return []
        if self.changes == [OF_ANOTHER_KIND]:
            return ["As a whole, these images are of another kind than the classifier's own."]
        how = " and ".join(self.changes)
        return [f"As a whole, these images are {how}, compared with the classifier's own."]


class Classes(list[str | None]):
    """A class for each image, in order, with the other answers as attributes."""

    def __init__(
        self, rows: PredictedRows, shift: Shift, classes: Sequence[str], names: Sequence[str]
    ) -> None:
        super().__init__(rows.named(classes))
        self.predicted = list(self)
        self.paths = [names[index] for index in rows.indices]
        self.confidences: list[float] = rows.confidences.tolist()
        self.familiar: list[bool] = rows.familiar.tolist()
        self.probabilities = rows.probabilities
        self.shifted = shift.shifted
        self.changes = shift.changes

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

    def __init__(
        self, encoder: Encoder | None, classifier: Classifier, corrector: Corrector | None = None
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier
        self.corrector = corrector
        self.classes = classifier.classes

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        predicted, confidence, is_inlier, _ = self.answers(images)
        return predicted, confidence, is_inlier

    def answers(self, images: Tensor) -> Answers:
        """Each image is judged alone. The last of these is every class's probability."""
        rows = self.encoder(images) if self.encoder else images
        if self.corrector:
            readings = self.corrector.readings(rows, self.classifier.likeliest(rows))
            rows = self.corrector(rows, self.corrector.of_each(readings))
        answers: Answers = self.classifier(rows)
        return answers

    def classify(
        self, batches: Iterable[tuple[Any, Any]], each_alone: bool = False
    ) -> tuple[PredictedRows, Shift]:
        """From batches of indices and their embeddings."""
        changes: list[str] = []

        def corrected(corrector: Corrector) -> Iterator[tuple[Any, Any]]:
            for indices, rows in _gathered(batches):
                rows, own = without_shift(rows, corrector, self.classifier, each_alone)
                changes.extend(change for change in own if change not in changes)
                yield indices, rows

        if self.corrector is None:
            return classify(self.classifier, batches), Shift(shifted=None, changes=[])
        found = classify(self.classifier, corrected(self.corrector))
        return found, Shift(shifted=bool(changes), changes=changes)

    def predict(self, images: object, *, each_alone: bool = False) -> Classes:
        """For anything that `Encoder.embed` takes. An unreadable image is an error.

        With `each_alone`, no image's answer depends on the others.
        """
        if self.encoder is None:
            rows = torch.as_tensor(np.array(images, np.float32))
            self.check_width(rows.shape)
            indices = range(len(rows))
            names = [str(index) for index in indices]
            return Classes(*self.classify([(indices, rows)], each_alone), self.classes, names)
        how = self.encoder.preprocessing
        source = open_source(images, how.tile, how.axes)
        for name, cause in source.left_out.items():
            if cause.reason is Reason.UNREADABLE:
                Skipped(tolerated=0).add(name, str(cause))
        everything = range(len(source))
        batches = embed_batches(embedder_of(self.encoder), source, everything, Skipped(tolerated=0))
        return Classes(*self.classify(batches, each_alone), self.classes, source.names)

    def check_width(self, shape: Sequence[int]) -> None:
        width = len(self.classifier.centre)
        if tuple(shape[1:]) != (width,):
            raise HomelearnError(
                f"This classifier takes rows of {width} features, not {tuple(shape)}."
            )


def _gathered(batches: Iterable[tuple[Any, Any]]) -> Iterator[tuple[list[int], Tensor]]:
    """Enough is held back that the last run is not a small one."""
    indices: list[int] = []
    parts = []
    for more, rows in batches:
        indices.extend(more)
        parts.append(torch.as_tensor(rows))
        if len(indices) >= 1.5 * ROWS_A_BATCH:
            held = torch.cat(parts)
            yield indices[:ROWS_A_BATCH], held[:ROWS_A_BATCH]
            indices, parts = indices[ROWS_A_BATCH:], [held[ROWS_A_BATCH:]]
    if indices:
        yield indices, torch.cat(parts)
