"""Every order at once: log mean_nm Π_d (1 + t·z_nd·z_md), with t = γ/D.

The mean equals 1 + Σ_K t^K·C(D,K)·R_K, so order K weighs about γ^K/K!.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from homelearn.moments.pairs import grams, pair_mean, powers

SERIES_TERMS = 6
# The series for log(1 + x) is used only while |x| stays under this.
LARGEST_TERM = 0.5
# Bounding features to fewer standard deviations than this would distort ordinary data.
TIGHTEST_BOUND = 4.0
# Features within this share of the bound are left exactly as they are.
UNCHANGED_SHARE = 0.75


def all_orders_energy(z: Tensor, gamma: float, unbiased: bool) -> Tensor:
    """The scalar above, for standardised (N, D) `z`, in O(N²·D)."""
    t = gamma / z.shape[1]
    bound = (LARGEST_TERM / t) ** 0.5
    # Only the mean over all pairs is sure to be positive, whatever the signs of the factors.
    if bound <= TIGHTEST_BOUND and not unbiased:
        return _by_products(z * t**0.5)
    return _by_series(_bound_softly(z, bound) * t**0.5, unbiased)


def _bound_softly(z: Tensor, bound: float) -> Tensor:
    """The identity near 0, then a smooth approach to ±bound."""
    inner = z.clamp(-UNCHANGED_SHARE * bound, UNCHANGED_SHARE * bound)
    margin = (1 - UNCHANGED_SHARE) * bound
    return inner + margin * torch.tanh((z - inner) / margin)


def _by_series(x: Tensor, unbiased: bool) -> Tensor:
    """By Σ_d log(1 + x_nd·x_md) ≈ Σ_p (−1)^(p−1)/p · G_p, where G_p is the Gram matrix of X^p."""

    def log_product(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        terms = [
            gram * ((-1) ** (p - 1) / p) for p, gram in enumerate(grams(rows, columns), start=1)
        ]
        return torch.stack(terms).sum(0)

    factors = powers(x, SERIES_TERMS)
    return pair_mean(log_product, factors, unbiased=unbiased, depth=3 * SERIES_TERMS, log=True)


def _by_products(x: Tensor) -> Tensor:
    """Exactly, one feature at a time: 1 + x_nd·x_md is the inner product of two vectors (1, x)."""
    # Dividing sample n's factors by sqrt(1 + x_nd²) keeps each within ±1, so nothing overflows.
    shrink = (1 + x.square()).rsqrt()
    log_scale = -shrink.log().sum(1)
    largest = log_scale.max().detach()

    def product(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        row_scales, row_vectors = rows
        column_scales, column_vectors = columns
        result = row_scales[:, None] * column_scales
        # `Tensor.prod` would look for zeros on the host in its backward pass.
        for left, right in zip(row_vectors.unbind(1), column_vectors.unbind(1), strict=True):
            result = result * (left @ right.T)
        return result

    scales = (log_scale - largest).exp()
    unit_vectors = torch.stack([shrink, shrink * x], dim=2)
    mean = pair_mean(product, [scales, unit_vectors], unbiased=False, depth=3 * x.shape[1])
    return mean.log() + 2 * largest
