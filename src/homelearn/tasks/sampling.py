"""Accuracy on many predictions, from random labels and the classifier's own confidence.

The estimate is prediction-powered (Angelopoulos et al., 2023): the mean confidence, corrected by
how far it is off on the labels. The interval is Korn and Graubard's (1998): Clopper and Pearson's,
at the number of labels that would be as precise without the confidences.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from homelearn.tasks.accuracy import Flags, Interval, clopper_pearson, effective_count
from homelearn.tasks.unit_rows import Indices

Probabilities = NDArray[np.float32]
"""(images, classes)"""

# With the first, the interval is already over 25 points wide. With the second, it is about 14.
FEWEST_RANDOM = 20
ADVISED_RANDOM = 50
# Calibrated confidences are seldom far off, so the correction is shrunk. In case they are, it moves
# by at most so many standard errors: Efron and Morris's limited translation.
SHRINKAGE = 0.25
MOST_SHRINKAGE = 0.4
# Few labels can miss the confident mistakes, so the confidences save at most this much variance.
MOST_SAVED = 0.3
# Holding out changes a classifier that has no other labels, which takes this much of it back.
INSTABILITY = 0.2
# More still where a label is its class's only one. This is for a sample of nothing but such labels.
LONE_INSTABILITY = 0.4
_LIKE_PREDICTIONS = 20


@dataclass(frozen=True)
class RandomSample:
    """What the classifier said of each random label while it was held out."""

    probabilities: Probabilities
    truth: Indices
    """−1 where its class had no other label. It stands for the classes that have none."""
    groups: Indices
    weights: NDArray[np.float64]
    labels_a_class: Indices
    """Of every source."""

    @cached_property
    def predicted(self) -> Indices:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def size(self) -> float:
        """In independent labels."""
        return effective_count(self.groups, self.weights) if self.weights.any() else 0.0

    @property
    def share_of_labels(self) -> float:
        return float(len(self.truth) / self.labels_a_class.sum())

    def among(self, population: Probabilities, is_kept: Flags) -> Self:
        """Each label weighs as much as is kept of the predictions that are most like its own."""
        classes = population.argmax(1)
        confidences = population.max(1)
        weights = np.ones(len(self.truth))
        for label in np.intersect1d(self.predicted, classes):
            alike = np.flatnonzero(classes == label)
            alike = alike[confidences[alike].argsort()]
            kept_before = np.r_[0, is_kept[alike].cumsum()]
            members = self.predicted == label
            middles = confidences[alike].searchsorted(self.probabilities[members, label])
            starts = (middles - _LIKE_PREDICTIONS // 2).clip(min=0)
            stops = (middles + _LIKE_PREDICTIONS // 2).clip(max=len(alike))
            weights[members] = (kept_before[stops] - kept_before[starts]) / (stops - starts)
        return replace(self, weights=weights)


class Proportion(NamedTuple):
    value: float
    size: float
    """The number of plain trials that would be as precise."""
    interval: Interval


def powered_accuracy(sample: RandomSample, population: Probabilities) -> Proportion:
    expected = float(population.max(1).mean())
    if not sample.size:
        return Proportion(expected, 0.0, [0.0, 100.0])
    hits = sample.predicted == sample.truth
    residuals = hits - sample.probabilities.max(1)
    moments = np.cov([hits, residuals], aweights=sample.weights, ddof=0)
    of_hits, of_residuals = moments.diagonal()
    correction = np.average(residuals, weights=sample.weights)
    limit = MOST_SHRINKAGE * math.sqrt(of_residuals / sample.size)
    correction -= np.clip(SHRINKAGE * correction, -limit, limit)
    value = float(np.clip(expected + correction, 0, 1))
    most_saved = MOST_SAVED - INSTABILITY * sample.share_of_labels
    design_effect = np.clip(of_residuals / max(of_hits, 1e-9), 1 - most_saved, 1)
    size = sample.size / (design_effect + LONE_INSTABILITY * np.mean(sample.truth < 0))
    # The predicted images are themselves a sample, which matters where they are few.
    size = float(1 / (1 / size + 1 / len(population)))
    low, high = clopper_pearson(value, value, size)
    # The upper end is a whole number of images, and labels without a mistake allow 100%.
    most_right = math.ceil(high / 100 * len(population))
    high = 100.0 if hits.all() else math.ceil(1e4 * most_right / len(population)) / 100
    return Proportion(value, size, [low, high])
