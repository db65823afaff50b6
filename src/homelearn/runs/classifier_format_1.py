"""A classifier of format 1, which gives the answers that it gave when it was saved.

It has a second linear term, on the rows as they are, and a second limit on the distance.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from homelearn.tasks.classifier import Classifier
from homelearn.tasks.outliers import OutlierDetector


class _Classifier(Classifier):
    row_weight: Tensor

    def logits(self, rows: Tensor) -> Tensor:
        return super().logits(rows) + rows @ self.row_weight.T


class _Strictest(nn.ModuleList):
    def forward(self, rows: Tensor, predicted: Tensor) -> Tensor:
        return torch.stack([detector(rows, predicted) for detector in self]).amin(0)


def read_classifier(classes: list[str], tensors: Mapping[str, Tensor]) -> Classifier:
    labelled = tensors["familiarity.examples"]
    with_unlabelled = torch.cat([labelled, tensors["familiarity.companions"]])
    limits = zip((labelled, with_unlabelled), tensors["familiarity.farthest"], strict=True)
    lengths = tensors["familiarity.log_lengths"]
    detector = _Strictest(OutlierDetector(references, most, lengths) for references, most in limits)
    direction_weight, row_weight = tensors["weight"]
    classifier = _Classifier(
        classes, tensors["centre"], direction_weight, tensors["bias"], detector
    )
    classifier.register_buffer("row_weight", row_weight)
    return classifier
