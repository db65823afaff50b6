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


def all_orders_energy(z: Tensor, gamma: float, unbiased: bool) -> Tensor:
    t = gamma / z.shape[1]
    bound = (LARGEST_TERM / t) ** 0.5
    # Only the mean over all pairs is sure to be positive, whatever the signs of the factors.
    if bound <= TIGHTEST_BOUND and not unbiased:
        return _by_products(z * t**0.5)
    return _by_series(_bound_softly(z, bound) * t**0.5, unbiased)


def _bound_softly(z: Tensor, bound: float) -> Tensor:
    """The identity up to three quarters of the bound, then a smooth approach to it."""
    inner = z.clamp(-0.75 * bound, 0.75 * bound)
    margin = 0.25 * bound
    return inner + margin * torch.tanh((z - inner) / margin)


def _by_series(x: Tensor, unbiased: bool) -> Tensor:
    def log_product(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        terms = [gram * ((-1) ** p / (p + 1)) for p, gram in enumerate(grams(rows, columns))]
        return torch.stack(terms).sum(0)

    factors = powers(x, SERIES_TERMS)
    return pair_mean(log_product, factors, unbiased=unbiased, depth=3 * SERIES_TERMS, log=True)


def _by_products(x: Tensor) -> Tensor:
    # Dividing sample n's factors by sqrt(1 + x_nd²) keeps each within ±1, so nothing overflows.
    shrink = (1 + x.square()).rsqrt()
    log_scale = -shrink.log().sum(1)
    largest = log_scale.max().detach()

    def product(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        result = rows[0][:, None] * columns[0]
        # `Tensor.prod` would look for zeros on the host in its backward pass.
        for some, every in zip(rows[1].unbind(1), columns[1].unbind(1), strict=True):
            result = result * (some @ every.T)
        return result

    factors = [(log_scale - largest).exp(), torch.stack([shrink, shrink * x], dim=2)]
    return pair_mean(product, factors, unbiased=False, depth=3 * x.shape[1]).log() + 2 * largest
