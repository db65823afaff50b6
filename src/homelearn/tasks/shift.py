"""Noticing that images were taken in other conditions, and undoing that in their embeddings.

For each change, such as warmer light, a linear meter reads 0 on the images that a classifier was
fitted on, and 1 on changed ones. A linear map takes changed rows back, and leaves others alone.
"""

import math
from collections.abc import Sequence
from itertools import compress

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.outliers import log_lengths

OF_ANOTHER_KIND = "of another kind"
# Of a meter. Less is not worth a word.
LEAST_SHIFT = 0.12
STANDARD_ERRORS = 3
# Changes resemble each other, so a further one must be plain.
LEAST_FURTHER_SHIFT = 0.5
# Unit rows are of another kind if their mean lies so far from their classes' after a correction,
# and that is this share of how far it lay before.
LEAST_UNEXPLAINED = 0.4
LEAST_UNEXPLAINED_SHARE = 0.85


class Corrector(nn.Module):
    meters: Tensor
    """(changes, D), for unit rows."""
    class_means: Tensor
    """Of unit rows. Each is judged against its class's, so that no mix of classes is a shift."""
    spreads: Tensor
    """Of the readings of unchanged images."""
    limits: Tensor
    """No image that the classifier was fitted on reads more."""
    ceilings: Tensor
    """Far past every probe, as a black frame is, nothing is corrected. −∞ for an unsafe change."""
    echoes: Tensor
    """(changes, changes): what each change reads on every meter."""
    weight: Tensor
    """(probes, D). With `bias`, it says how much of each probe's `differences` a row needs."""
    bias: Tensor
    differences: Tensor
    change_of_probe: Tensor
    usual_log_length: Tensor
    log_length_slack: Tensor
    """How far from the usual each change may take a row's length."""
    is_of_light: Tensor
    """A single image that seems blurred or compressed may well be of another kind."""

    def __init__(self, changes: Sequence[str], **tensors: Tensor) -> None:
        super().__init__()
        self.changes = list(changes)
        for name in Corrector.__annotations__:
            self.register_buffer(name, tensors[name])

    def readings(self, rows: Tensor, classes: Tensor) -> Tensor:
        return linear(self._residuals(rows, classes), self.meters)

    def of_each(self, readings: Tensor) -> Tensor:
        """(N, changes) flags: the plainest change that a row shows by itself, if any."""
        plainness = (readings / self.spreads).masked_fill(readings <= self.limits, 0)
        is_plainest = (plainness > 0) & (plainness == plainness.amax(1, keepdim=True))
        return is_plainest & (readings <= self.ceilings)

    def of_all(self, readings: Tensor) -> Tensor:
        """(changes,) flags, by matching pursuit on the mean reading."""
        rest = readings.mean(0)
        # However many they are, they may all show one scene.
        tolerance = self.spreads.clamp(min=LEAST_SHIFT)
        tolerance = tolerance + STANDARD_ERRORS * self.spreads / math.sqrt(len(readings))
        is_found = torch.zeros_like(rest, dtype=torch.bool)
        while (is_open := (rest > tolerance) & ~is_found).any():
            change = (rest / self.spreads).masked_fill(~is_open, 0).argmax()
            is_found[change] = True
            echo = rest[change] * self.echoes[change]
            tolerance = tolerance.maximum(LEAST_FURTHER_SHIFT * echo.abs().clamp(min=1))
            rest = rest - echo
        return is_found

    def displacement(self, rows: Tensor, classes: Tensor) -> float:
        """Of the rows' mean from that of their classes, less what chance adds."""
        residuals = self._residuals(rows, classes)
        products = residuals.sum(0).square().sum() - residuals.square().sum()
        return math.sqrt(max(0, float(products)) / max(1, len(rows) * (len(rows) - 1)))

    def forward(self, rows: Tensor, is_changed: Tensor, are_alone: bool = True) -> Tensor:
        """The rows without the (N, changes) that they have. One that has none stays as it is."""
        units = F.normalize(rows)
        shares = linear(units, self.weight, self.bias) * is_changed[:, self.change_of_probe]
        corrected = F.normalize(units + linear(shares, self.differences.T))
        log_length = log_lengths(rows)[:, None]
        slacks = self.log_length_slack * self.is_of_light if are_alone else self.log_length_slack
        slack = (is_changed * slacks).sum(1, keepdim=True)
        is_explained = (log_length - self.usual_log_length).abs() <= slack
        log_length = torch.where(is_explained, self.usual_log_length, log_length)
        return torch.where(is_changed.any(1, keepdim=True), corrected * log_length.exp(), rows)

    def _residuals(self, rows: Tensor, classes: Tensor) -> Tensor:
        return F.normalize(rows) - self.class_means[classes]


def without_shift(
    rows: Tensor, corrector: Corrector, classifier: Classifier, each_alone: bool
) -> tuple[Tensor, list[str]]:
    """The corrected rows, and how they differ as a whole."""
    classes = classifier.likeliest(rows)
    readings = corrector.readings(rows, classes)
    of_all = corrector.of_all(readings)
    if len(classifier.classes) > 1:
        # One that tells classes apart may be only another mix of them.
        of_all &= corrector.ceilings.isfinite()
    changes = list(compress(corrector.changes, of_all))
    if changes:
        trial = corrector(rows, of_all[None])
        before = corrector.displacement(rows, classes)
        after = corrector.displacement(trial, classifier.likeliest(trial))
        if after > max(LEAST_UNEXPLAINED, LEAST_UNEXPLAINED_SHARE * before):
            changes = [OF_ANOTHER_KIND]
        elif not each_alone:
            is_changed = of_all & (readings <= corrector.ceilings)
            return corrector(rows, is_changed, are_alone=False), changes
    is_changed = corrector.of_each(readings)
    return corrector(rows, is_changed) if is_changed.any() else rows, changes
