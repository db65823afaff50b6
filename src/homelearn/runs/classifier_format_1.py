"""A classifier of format 1, which gives the answers that it gave when it was saved.

It has a second linear term, on the rows as they are, and a second limit on the distance. With one
class, it gives that to every image.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from homelearn.tasks.classifier import Answers, Classifier
from homelearn.tasks.outliers import OutlierDetector


class _Classifier(Classifier):
    row_weight: Tensor

    def forward(self, rows: Tensor) -> Answers:
        return self._among_classes(rows)

    def logits(self, rows: Tensor) -> Tensor:
        return super().logits(rows) + rows @ self.row_weight.T


class _Detector(OutlierDetector):
    second: OutlierDetector

    def forward(self, rows: Tensor, predicted: Tensor) -> Tensor:
        return torch.minimum(super().forward(rows, predicted), self.second(rows, predicted))


def read_classifier(classes: list[str], tensors: Mapping[str, Tensor]) -> Classifier:
    labelled = tensors["familiarity.examples"]
    with_unlabelled = torch.cat([labelled, tensors["familiarity.companions"]])
    first_limit, second_limit = tensors["familiarity.farthest"]
    lengths = tensors["familiarity.log_lengths"]
    detector = _Detector(labelled, first_limit, lengths)
    detector.second = OutlierDetector(with_unlabelled, second_limit, lengths)
    direction_weight, row_weight = tensors["weight"]
    classifier = _Classifier(
        classes, tensors["centre"], direction_weight, tensors["bias"], detector
    )
    classifier.register_buffer("row_weight", row_weight)
    return classifier
