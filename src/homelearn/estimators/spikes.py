"""Telling a source's rare spikes from wild rows. Both lie far from the other rows, the tame ones.

Such a source is silent or Gaussian in the tame rows, and the separation that the far rows suggest
suits those too.
"""

import numpy as np

from homelearn.estimators.rotations import negentropies
from homelearn.estimators.sphering import Floats, Sphered

# Of one source.
FEWEST_SPIKES = 5
# Of one component's negentropy.
_NEGLIGIBLE_SHARE = 0.2
_MOST_CORRELATION = 0.5


def may_be_spikes(far_rows: Floats, tame: Sphered, rotation: Floats, count: int) -> bool:
    """`rotation` separates the tame rows, among which `count` sources were sought."""
    if not len(far_rows) or not len(rotation):
        return len(far_rows) > 0
    if len(rotation) < count:
        return len(far_rows) >= FEWEST_SPIKES
    # Among few rows every source looks Gaussian, and a few wild rows cannot explain them all.
    quiet = count - np.count_nonzero(_clear_negentropies(rotation @ tame.signals))
    return bool(0 < FEWEST_SPIKES * quiet <= len(far_rows))


def separates_as_well(unmixing: Floats, rows: Floats, tame: Sphered, rotation: Floats) -> bool:
    """Whether `unmixing` separates the tame `rows` as well as their own `rotation` does."""
    own = _clear_negentropies(rotation @ tame.signals)
    if not own.any():
        return True
    signals = unmixing @ (rows - tame.mean).T
    signals /= signals.std(1, keepdims=True).clip(min=1e-30)
    found = _clear_negentropies(signals)
    clear = signals[np.argsort(-found)[: np.count_nonzero(own)]]
    correlations = np.triu(clear @ clear.T, 1) / len(rows)
    allowed = _by_chance(signals) + _NEGLIGIBLE_SHARE * own[own > 0].mean()
    are_distinct = np.abs(correlations).max() <= _MOST_CORRELATION
    return bool(are_distinct and own.sum() - found.sum() <= allowed)


def _clear_negentropies(signals: Floats) -> Floats:
    return np.maximum(negentropies(signals) - _by_chance(signals), 0)


def _by_chance(signals: Floats) -> float:
    """A search among Gaussians finds less negentropy than this in each."""
    count, samples = signals.shape
    return float(4 * (count + 3) / samples)
