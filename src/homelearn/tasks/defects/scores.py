"""How well scores and maps find known defects."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.optimize import brentq

from homelearn.tasks.accuracy import Flags, Interval

_Z = 1.96
_LEVELS = 8192


def auroc(good: NDArray[np.float64], defective: NDArray[np.float64]) -> float:
    """In percent: how often a defective image scores above a good one. A tie counts half."""
    ordered = np.sort(good)
    below = ordered.searchsorted(defective, "left") + ordered.searchsorted(defective, "right")
    return round(100 * float(below.mean()) / (2 * len(good)), 2)


def auroc_interval(value: float, good: float, defective: float) -> Interval:
    """Newcombe's (2006) score interval at 95%, which keeps its width at an AUROC of 100."""
    area = value / 100
    others = (good + defective) / 2 - 1

    def excess(truth: float) -> float:
        shape = 1 + others * ((1 - truth) / (2 - truth) + truth / (1 + truth))
        return (area - truth) ** 2 - _Z**2 * truth * (1 - truth) * shape / (good * defective)

    inside = min(max(area, 1e-9), 1 - 1e-9)
    low = brentq(excess, 0, inside) if area > 0 else 0
    high = brentq(excess, inside, 1) if area < 1 else 1
    return [round(100 * low, 2), round(100 * high, 2)]


def pixel_scores(
    pairs: Iterable[tuple[NDArray[np.float32], Flags]], lowest: float, highest: float
) -> tuple[float, float] | None:
    """The average precision and the AUROC of maps against masks, over all pixels, in percent.

    The values are counted in fine levels from `lowest` to `highest`, which bounds the memory.
    """
    counts = np.zeros(2 * _LEVELS)
    for values, mask in pairs:
        enlarged = F.interpolate(torch.from_numpy(values)[None, None], mask.shape, mode="bilinear")
        shares = (highest - enlarged[0, 0].numpy()) / max(highest - lowest, 1e-12)
        levels = (shares.clip(0, 1) * (_LEVELS - 1)).astype(int)
        counts += np.bincount((levels + _LEVELS * mask).ravel(), minlength=len(counts))
    sound, defective = counts.reshape(2, -1)
    if not (sound.any() and defective.any()):
        return None
    found = defective.cumsum()
    precision = found / np.maximum(found + sound.cumsum(), 1)
    area = np.average(found - defective / 2, weights=sound) / found[-1]
    average_precision = np.average(precision, weights=defective)
    return round(100 * float(average_precision), 2), round(100 * float(area), 2)
