"""A classifier's accuracy, from the scores that its labels got while they were held out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from homelearn.core.results import Blocks, Result
from homelearn.tasks.accuracy import ByClass, Interval, by_class, interval, percent, untested_note
from homelearn.tasks.unit_rows import Indices


class Estimate(Result):
    """Cross-validated, in percent. None where the labels cannot tell."""

    accuracy: float | None
    accuracy_interval: Interval | None
    by_class: ByClass | None
    untested: list[str]
    classes: list[str]
    labelled: int

    def blocks(self) -> Blocks:
        if len(self.classes) == 1:
            return [f"With one class, of {self.labelled} labels, images are only marked."]
        if self.accuracy is None or not (self.accuracy_interval and self.by_class):
            return [
                "The accuracy cannot be estimated. Most labels need another of their class, that "
                "is no copy and not of its group.",
                untested_note(self.untested),
            ]
        low, high = self.accuracy_interval
        return [
            f"Cross-validated accuracy: {self.accuracy:.1f}% (interval {low:.0f} to {high:.0f}), "
            f"from {self.labelled} labels in {len(self.classes)} classes. If the labels were "
            "chosen, by `select` or by eye, and not drawn at random, this figure is biased.",
            *self.by_class.class_blocks(),
        ]


@dataclass(frozen=True)
class HeldOut:
    scores: Tensor
    """(N, classes), with −inf for a class that had no label left."""
    truth: Tensor
    groups: Indices

    @property
    def testable(self) -> Tensor:
        return self.scores.gather(1, self.truth[:, None])[:, 0] > -torch.inf

    @property
    def predicted(self) -> Tensor:
        return self.scores.argmax(1).masked_fill(~self.testable, -1)

    def interval(self, weights: np.ndarray | None = None) -> Interval:
        hits = self.predicted == self.truth
        return interval(hits.numpy(), self.groups, self.testable.numpy(), weights)

    def estimate(self, classes: list[str], labelled: int) -> Estimate:
        truth = self.truth.numpy()
        predicted = self.predicted.numpy()
        tally = by_class(classes, truth, predicted, self.testable.numpy(), self.groups)
        can_tell = len(classes) > 1 and self.testable.float().mean() >= 0.5
        return Estimate(
            accuracy=percent(predicted == truth) if can_tell else None,
            accuracy_interval=self.interval() if can_tell else None,
            by_class=tally if can_tell else None,
            untested=tally.untested,
            classes=classes,
            labelled=labelled,
        )
