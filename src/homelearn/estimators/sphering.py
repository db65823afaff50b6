"""Whitening a table, without the rows that are too wild to be a mix of its sources."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

# Up to this share of the rows may be wild.
WILD_SHARE = 0.05
# In squared distance, a wild row lies this many times as far beyond the rest as those end beyond
# their median.
WILD_FACTOR = 6
_MOST_ROUNDS = 5
# A direction with less of the largest variance than this is rounding error.
_LEAST_VARIANCE = 1e-13


@dataclass(frozen=True)
class Sphered:
    mean: Floats
    matrix: Floats
    """(K, features). K is less than was asked where the rows span fewer directions."""
    inverse: Floats
    signals: Floats
    """(K, rows) in float32, uncorrelated and of variance 1."""

    def is_outweighed_by(self, others: Floats) -> bool:
        """Whether these other rows would add as much variance as one signal has."""
        return bool(np.square((others - self.mean) @ self.matrix.T).sum() > self.signals.shape[1])


def sphere(rows: Floats, count: int) -> Sphered:
    """Along the `count` leading principal axes."""
    # Without the shift, the rounding error of a constant column's mean would be a signal.
    centred = np.subtract(rows.T, rows[0][:, None], dtype=np.float64, order="C")
    offset = centred.mean(1)
    centred -= offset[:, None]
    scale = np.ones(len(centred))
    if count == len(centred):
        # Where no axis is dropped, the columns' units need not matter.
        lengths = np.sqrt(np.vecdot(centred, centred))
        scale = np.where(lengths > 0, lengths, 1)
    variances, axes = _principal_axes(centred, scale)
    least = max(_LEAST_VARIANCE, float(np.finfo(rows.dtype).eps) ** 2 * 1e3) * variances[-1]
    leading = np.flatnonzero(variances > least)[::-1][:count]
    axes = axes[:, leading]
    spreads = np.sqrt(variances[leading])
    matrix = (axes / spreads).T / scale
    return Sphered(
        mean=rows[0] + offset,
        matrix=matrix,
        inverse=scale[:, None] * axes * spreads,
        signals=(matrix @ centred).astype(np.float32),
    )


def _principal_axes(centred: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Of (features, rows) `centred` over `scale`: the rising variances, and an axis for each."""
    features, rows = centred.shape
    if features > rows:
        axes, lengths, _ = np.linalg.svd(centred / scale[:, None], full_matrices=False)
        return lengths[::-1] ** 2 / rows, axes[:, ::-1]
    variances, axes = np.linalg.eigh(centred @ centred.T / np.outer(scale, scale) / rows)
    return variances, axes


def sphere_tame_rows(rows: Floats, count: int) -> tuple[Sphered, Mask]:
    """Also which rows those are. The wildest rows hide the others, so it takes several rounds."""
    is_tame = np.ones(len(rows), bool)
    sphered = sphere(rows, count)
    for _ in range(_MOST_ROUNDS):
        distances = np.einsum("kn,kn->n", sphered.signals, sphered.signals)
        ranks = [len(distances) // 2, int((1 - WILD_SHARE) * len(distances))]
        median, high = np.partition(distances, ranks)[ranks]
        is_near = distances <= high + WILD_FACTOR * (high - median)
        if is_near.all():
            break
        fewer = is_tame.copy()
        fewer[is_tame] = is_near
        without = sphere(rows[fewer], count)
        if len(without.matrix) < len(sphered.matrix):
            # Those rows are all that there is of some source.
            break
        sphered, is_tame = without, fewer
    return sphered, is_tame
