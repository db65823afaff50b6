"""The conformal threshold: a new good image is equally likely to take any rank among n others."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from homelearn.tasks.accuracy import Flags

# Tukey's, in interquartile ranges.
FENCE = 1.5
FEWEST_FOR_SUSPECTS = 10
# Of each predictor's usual score. The layout's errors vary more from one good image to the next.
HEADROOM = (1.0, 1.1)


class Threshold(NamedTuple):
    score: float
    """An image fails above it."""
    false_alarms: float
    """The share of good images that do, on average over sets of good images."""


def units_of(held_out: NDArray[np.float64]) -> NDArray[np.float64]:
    """What divides each predictor's scores, given as (N, predictors), so that they compare."""
    usual: NDArray[np.float64] = np.median(held_out, 0).clip(min=1e-6)
    return usual * HEADROOM[: len(usual)]


def conformal_threshold(held_out: NDArray[np.float64], false_alarms: float) -> Threshold:
    """With too few scores for that rate, the highest of them."""
    rank = max(1, math.floor(false_alarms * (len(held_out) + 1) + 1e-9))
    return Threshold(float(np.sort(held_out)[-rank]), rank / (len(held_out) + 1))


def images_needed(false_alarms: float) -> int:
    return math.ceil(1 / false_alarms - 1e-9) - 1


def are_suspect(scores: NDArray[np.float64], held_out: NDArray[np.float64]) -> Flags:
    if len(held_out) < FEWEST_FOR_SUSPECTS:
        return np.zeros(len(scores), bool)
    low, high = np.quantile(held_out, (0.25, 0.75))
    flags: Flags = scores > high + FENCE * (high - low)
    return flags
