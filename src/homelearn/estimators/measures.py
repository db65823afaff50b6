"""How near a code is to factorial: binary, invertible, and with independent bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from homelearn.tasks.unit_rows import row_ids

BINARY_TOLERANCE = 0.05


def binariness(codes: NDArray[Any]) -> float:
    """The share of outputs within 0.05 of 0 or 1."""
    return float((np.minimum(codes, 1 - codes) <= BINARY_TOLERANCE).mean())


def invertibility(inputs: NDArray[Any], codes: NDArray[Any]) -> float:
    """The share of the rows' entropy that the rounded code keeps: 1 if no two inputs share one."""
    available = _entropy(inputs)
    if available == 0:
        return 1.0
    return min(1.0, _entropy(codes > 0.5) / available)


def total_correlation(codes: NDArray[Any]) -> float:
    """Σ H(bit) − H(code) of the rounded code, in bits: 0 exactly when the bits are independent.

    It counts codes, so it is overstated where there are not many more rows than 2^components.
    """
    bits = codes > 0.5
    marginal_entropies = sum(_entropy(bit[:, None]) for bit in bits.T)
    return max(0.0, marginal_entropies - _entropy(bits))


def _entropy(rows: NDArray[Any]) -> float:
    shares = np.bincount(row_ids(rows)) / len(rows)
    return float(-(shares * np.log2(shares)).sum())
