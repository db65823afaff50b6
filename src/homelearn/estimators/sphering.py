"""Whitening a table, without the rows that are too wild to be a mix of its sources."""

import math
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
_ROWS_FOR_QUANTILES = 2000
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


def sphere(rows: Floats, count: int) -> Sphered:
    """Along the `count` leading principal axes."""
    # Without the shift, the rounding error of a constant column's mean would be a signal.
    centred = np.subtract(rows.T, rows[0][:, None], dtype=np.float64, order="C")
    offset = centred.mean(1)
    centred -= offset[:, None]
    lengths = np.sqrt(np.vecdot(centred, centred))
    scale = np.ones(len(centred))
    if count == len(centred):
        # Where no axis is dropped, the columns' units need not matter.
        scale = np.where(lengths > 0, lengths, 1)
    variances, axes = _principal_axes(centred, scale)
    mean = rows[0] + offset
    # Rounding goes with a column's size, and not with its spread.
    sizes = np.where(lengths > 0, mean / scale, 0) ** 2 + variances[-1]
    least = max(_LEAST_VARIANCE * variances[-1], np.finfo(rows.dtype).eps ** 2 * sizes.sum())
    leading = np.flatnonzero(variances > least)[::-1][:count]
    axes = axes[:, leading]
    spreads = np.sqrt(variances[leading])
    matrix = (axes / spreads).T / scale
    return Sphered(
        mean=mean,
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
    is_tame = _are_near(_distances_by_column(rows))
    sphered = sphere(rows if is_tame.all() else rows[is_tame], count)
    for _ in range(_MOST_ROUNDS):
        is_near = _are_near(np.einsum("kn,kn->n", sphered.signals, sphered.signals))
        if is_near.all():
            break
        is_tame[is_tame] = is_near
        sphered = sphere(rows[is_tame], count)
    return sphered, is_tame


def _distances_by_column(rows: Floats) -> Floats:
    """Many equal wild rows, such as those of −9999, would shape a covariance and hide in it."""
    sample = rows[:: math.ceil(len(rows) / _ROWS_FOR_QUANTILES)]
    ranks = np.array([WILD_SHARE, 0.5, 1 - WILD_SHARE]) * len(sample)
    low, median, high = np.sort(sample, axis=0)[ranks.astype(int)]
    deviations = rows - median
    deviations /= np.where(high > low, high - low, np.inf)
    distances: Floats = np.einsum("nd,nd->n", deviations, deviations)
    return distances


def _are_near(squared_distances: Floats) -> Mask:
    ranks = [len(squared_distances) // 2, int((1 - WILD_SHARE) * len(squared_distances))]
    median, high = np.partition(squared_distances, ranks)[ranks]
    are_near: Mask = squared_distances <= high + WILD_FACTOR * (high - median)
    return are_near
