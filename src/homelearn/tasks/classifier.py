"""A linear classifier of embeddings, which marks those that are unlike every class."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.tasks.outliers import OutlierDetector

NO_CLASS = -1
# An outlier is less likely to be of its class than not.
OUTLIER_CONFIDENCE = 0.5
# The weight of a second head. A guess that it disputes keeps its class, but is never sure.
DOUBT = 0.35
_LEAD = 0.01


class Answers(NamedTuple):
    predicted: Tensor
    """Each row's index in the classes, or `NO_CLASS`."""
    confidence: Tensor
    is_inlier: Tensor
    probabilities: Tensor


class Classifier(nn.Module):
    centre: Tensor
    weight: Tensor
    """(heads × classes, D), for the rows' directions from `centre`."""
    bias: Tensor

    def __init__(
        self,
        classes: list[str],
        centre: Tensor,
        weight: Tensor,
        bias: Tensor,
        detector: OutlierDetector,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.detector = detector
        self.register_buffer("centre", centre)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, rows: Tensor) -> Answers:
        return self._among_classes(rows) if len(self.classes) > 1 else self._in_or_out(rows)

    def logits(self, rows: Tensor) -> Tensor:
        """Each head's, side by side."""
        # The directions are never formed: on many rows, that would take most of the time.
        length = rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
        along = linear(rows, torch.cat([self.weight, self.centre[None]])) / length
        squared_distance = 1 - 2 * along[:, -1:] + self.centre @ self.centre
        centred = along[:, :-1] - self.weight @ self.centre
        return torch.addcdiv(self.bias, centred, squared_distance.clamp(min=1e-8).sqrt())

    def likeliest(self, rows: Tensor) -> Tensor:
        """Each row's class, however unfamiliar the row is."""
        return self.logits(rows)[:, : len(self.classes)].argmax(1)

    def _among_classes(self, rows: Tensor) -> Answers:
        probabilities = mixed_logits(self.logits(rows), len(self.classes)).softmax(1)
        confidence, predicted = probabilities.max(1)
        inlier_score = self.detector(rows, predicted)
        is_inlier = inlier_score >= 1
        lowered = torch.minimum(confidence, OUTLIER_CONFIDENCE * inlier_score)
        confidence = torch.where(is_inlier, confidence, lowered)
        return Answers(predicted, confidence, is_inlier, probabilities)

    def _in_or_out(self, rows: Tensor) -> Answers:
        """The confidence is 1 at an example, a half at a limit, and falls smoothly past it."""
        reach = self.detector.reach(rows)
        is_inlier = reach <= 1
        confidence = 1 / (1 + reach)
        return Answers(
            torch.where(is_inlier, 0, NO_CLASS), confidence, is_inlier, confidence[:, None]
        )


def mixed_logits(by_head: Tensor, classes: int) -> Tensor:
    """(N, classes), from one head's logits, or from two side by side."""
    if by_head.shape[1] == classes:
        return by_head
    first = by_head[:, :classes]
    second = by_head[:, classes:]
    mixed = ((1 - DOUBT) * first.softmax(1) + DOUBT * second.softmax(1)).log()
    # The first head is right more often, so its class stays just ahead.
    is_first_choice = first == first.amax(1, keepdim=True)
    ahead = mixed.masked_fill(is_first_choice, -torch.inf).amax(1, keepdim=True) + _LEAD
    return torch.where(is_first_choice, torch.maximum(mixed, ahead), mixed)
