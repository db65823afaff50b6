"""An encoder and a classifier as one module, and what it says of each image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from homelearn.data.images.raster import Pixels
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import Classifier


class Classes(list[str]):
    """A class for each image, in order. `paths`, `confidences` and `familiar` go with it."""

    def __init__(self, classes: Iterable[str], guesses: "Guesses", names: Sequence[str]) -> None:
        super().__init__(classes)
        self.predicted = list(self)
        self.paths = [names[index] for index in guesses.indices]
        self.confidences: list[float] = guesses.confidences.tolist()
        self.familiar: list[bool] = guesses.familiar.tolist()

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Guesses:
    indices: Pixels
    classes: Pixels
    """Indices in the classifier's."""
    confidences: Pixels
    familiar: Pixels


@torch.no_grad()
def classify(classifier: Classifier, batches: Iterable[tuple[Any, Any]]) -> Guesses:
    """From batches of indices and their embeddings."""
    # Kept tensors would fragment the heap.
    columns: list[list[Any]] = [[], [], [], []]
    for indices, rows in batches:
        found = (np.asarray(indices), *classifier(torch.as_tensor(rows)))
        for column, part in zip(columns, found, strict=True):
            column += part.tolist()
    return Guesses(*map(np.array, columns))


class ImageClassifier(nn.Module):
    """Maps (N, C, S, S) images in 0..1 to places in `classes`, confidences, and familiarity.

    One that was fitted to ready embeddings has no encoder, and takes (N, D) rows.
    """

    def __init__(self, encoder: Encoder | None, classifier: Classifier) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = classifier
        self.classes = classifier.classes

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found: tuple[Tensor, Tensor, Tensor] = self.classifier(
            self.encoder(images) if self.encoder else images
        )
        return found

    def predict(self, images: object) -> Classes:
        """For anything that `Encoder.embed` takes. An unreadable image is an error."""
        if self.encoder is None:
            rows = torch.as_tensor(np.array(images, np.float32))
            self.check_width(rows.shape)
            names: Sequence[str] = [str(place) for place in range(len(rows))]
            guesses = classify(self.classifier, [(range(len(rows)), rows)])
        else:
            how = self.encoder.preprocessing
            names = (source := open_source(images, how.tile, how.axes)).names
            embedder = embedder_of(self.encoder)
            strict = Skipped(tolerated=0)
            guesses = classify(
                self.classifier, embed_batches(embedder, source, range(len(names)), strict)
            )
        return Classes((self.classes[place] for place in guesses.classes), guesses, names)

    def check_width(self, shape: Sequence[int]) -> None:
        if tuple(shape[1:]) != (width := len(self.classifier.centre),):
            raise HomelearnError(
                f"This classifier takes rows of {width} features, not {tuple(shape)}."
            )
