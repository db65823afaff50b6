"""A labelled data set of small images, held in memory, and an encoder's scores on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from homelearn.commands.evaluating import labelled_split
from homelearn.data.images.decode import decode
from homelearn.data.reading import Skipped, read_each
from homelearn.data.sources.opening import open_source
from homelearn.models.encoder import Encoder
from homelearn.tasks.scores import number_classes, score


@dataclass(frozen=True)
class Labelled:
    images: np.ndarray
    """(N, H, W, C) bytes."""
    labels: torch.Tensor
    is_test: torch.Tensor

    @classmethod
    def read(cls, data: Path) -> Self:
        source = open_source(data)
        known, tested, *_ = labelled_split(source)
        indices = known + tested
        images = [
            image.samples for _, image in read_each(source, indices, decode, Skipped(tolerated=0))
        ]
        _, labels = number_classes(source.labels[index] for index in indices)
        return cls(np.stack(images), labels, torch.arange(len(indices)) >= len(known))

    @property
    def training_images(self) -> np.ndarray:
        return self.images[~self.is_test.numpy()]

    def features(self, encoder: Encoder) -> torch.Tensor:
        return torch.from_numpy(encoder.embed(self.images))

    def scores(self, features: torch.Tensor) -> dict[str, float]:
        """As `homelearn eval` computes them."""
        scores = score(features, self.labels, self.is_test, shots=())
        return {name: scores[name] for name in ("knn_top1", "linear_top1")}
