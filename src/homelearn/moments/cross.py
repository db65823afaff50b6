"""Energies whose factors come from different views. All inputs are already standardised."""

from collections.abc import Sequence

import torch
from torch import Tensor

from homelearn.moments.pairs import grams, pair_count, pair_mean


def feature_form_is_cheaper(z: Tensor) -> bool:
    """Whether a term costs less as a D×D matrix (N·D²) than over pairs of samples (N²·D)."""
    return 2 * z.shape[1] <= z.shape[0]


def cross_energy(views: Sequence[Tensor], unbiased: bool) -> Tensor:
    """The mean squared moment over ordered tuples of distinct features, one from each view.

    For three (N, D) views that is the mean over distinct i, j, k of (mean_n a_ni·b_nj·c_nk)², and
    likewise for two. Inclusion and exclusion give it from Gram matrices, in O(N²·D).
    """
    features = views[0].shape[1]
    if len(views) == 2:
        a, b = views
        if feature_form_is_cheaper(a):
            return correlation_energy(a, b, unbiased)
        mean = pair_mean(_distinct_pairs, [a, b, a * b], unbiased=unbiased, depth=8)
        return mean / (features * (features - 1))
    a, b, c = views
    factors = [a, b, c, a * b, a * c, b * c, a * b * c]
    mean = pair_mean(_distinct_triples, factors, unbiased=unbiased, depth=20)
    return mean / (features * (features - 1) * (features - 2))


def correlation_energy(a: Tensor, b: Tensor, unbiased: bool) -> Tensor:
    """mean_{i≠j} (AᵀB/N)_ij² of (N, D) views, in O(N·D²). With b = a it is the self energy."""
    count, features = a.shape
    squares = (a.T @ b).square()
    if unbiased:
        squares = squares - a.square().T @ b.square()
    diagonal = torch.eye(features, dtype=torch.bool, device=a.device)
    terms = pair_count(count, unbiased) * features * (features - 1)
    return squares.masked_fill(diagonal, 0).sum() / float(terms)


def _distinct_pairs(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
    a, b, ab = grams(rows, columns)
    return a * b - ab


def _distinct_triples(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
    a, b, c, ab, ac, bc, abc = grams(rows, columns)
    return (a * b - ab) * c - ac * b - bc * a + 2 * abc
