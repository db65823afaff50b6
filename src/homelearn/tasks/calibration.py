"""Temperature scaling (Guo et al., 2017), with a prior, since labels are few."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Of the factor's logarithm. Typical images are labelled more often than others, and are easy,
# so it takes more evidence to raise the confidence than to lower it.
DEVIATION_UP = 0.25
DEVIATION_DOWN = 0.7
_MOST_CALIBRATED = 2000


def usual_inverse_temperature(classes: int) -> float:
    """The best class must outweigh all the others. This fits from 2 to 81 classes."""
    return 2 + 3.5 * math.log(classes)


def confidence_factor(logits: Tensor, is_right: Tensor, weights: Tensor) -> float:
    """The most probable factor of held-out logits, by the log loss of the top class alone.

    So an image of a class that has no label counts too: as a wrong guess.
    """
    step = 1 + len(logits) // _MOST_CALIBRATED
    logits = logits[::step]
    hits = is_right[::step]
    log_factors = torch.linspace(-2.5, 1.5, 81)
    deviations = torch.where(log_factors > 0, DEVIATION_UP, DEVIATION_DOWN)
    losses = (log_factors / deviations) ** 2 / 2
    for index, factor in enumerate(log_factors.exp()):
        # A wrong label or two must not decide.
        confidence = (factor * logits).softmax(1).amax(1).clamp(max=0.995)
        losses[index] -= torch.where(hits, confidence, 1 - confidence).log() @ weights[::step]
    return float(log_factors[losses.argmin()].exp())


def calibration_error(confidences: NDArray[np.floating], hits: NDArray[np.bool_]) -> float:
    """The expected calibration error, in ten bins of equal width."""
    bins = (10 * confidences).astype(int).clip(max=9)
    return round(float(np.abs(np.bincount(bins, hits - confidences)).sum() / len(hits)), 4)
