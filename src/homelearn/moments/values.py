"""The values of R₂, R₃ and R₄ together, without a gradient, for callers that need hundreds."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Up to this many features, forming the moments costs less than going over pairs of samples.
_MOST_FEATURES_BY_MOMENTS = 32
_STRIP_ROWS = 128


class Energies(NamedTuple):
    """Biased, in float64."""

    distinct: Tensor
    """Of the orders from 2 to min(4, D)."""
    with_repeats: Tensor
    """Of orders 3 and 4. They hold only if the features are uncorrelated."""


def low_order_energies(z: Tensor) -> Energies:
    """Of standardised (N, D) `z`."""
    count, features = z.shape
    sums = _from_moments(z) if features <= _MOST_FEATURES_BY_MOMENTS else _from_grams(z)
    of_sets, of_tuples = (sums / count**2).split([3, 2])
    sets = [math.comb(features, order) for order in range(2, min(4, features) + 1)]
    distinct = of_sets[: len(sets)] / torch.tensor(sets, dtype=torch.float64)
    return Energies(distinct, _with_repeats(z, of_tuples))


def _with_repeats(z: Tensor, of_tuples: Tensor) -> Tensor:
    """The formulas of `cumulants` where C = I, from the means of G³ and G⁴."""
    features = z.shape[1]
    q = z * z
    gaussian = 3 * features**2 + 6 * features - 6 * _squared_norm(q.sum(1)) / len(z)
    third = of_tuples[0] - _squared_norm((q * z).mean(0))
    fourth = of_tuples[1] + gaussian - _squared_norm((q * q).mean(0) - 3)
    return torch.stack([third / (features**3 - features), fourth / (features**4 - features)])


def _from_moments(z: Tensor) -> Tensor:
    """Σ_S (Σ_n Π_{d∈S} z_nd)² over the sets S of 2, 3 and 4 features, and over all tuples of 3
    and 4, in O(N·D⁴).
    """
    first, second = torch.triu_indices(z.shape[1], z.shape[1])
    columns = z.T.contiguous()
    pairs = columns[first] * columns[second]
    triples = (pairs @ z).double().square()
    quadruples = (pairs @ pairs.T).double().square()
    # Taking only rising indices counts each set once.
    rises = first < second
    copies = 1 + rises.double()
    sums = [
        _squared_norm(pairs.sum(1)[rises]),
        triples[rises[:, None] & (second[:, None] < torch.arange(z.shape[1]))].sum(),
        quadruples[rises[:, None] & (second[:, None] < first) & rises].sum(),
        (copies @ triples).sum(),
        copies @ quadruples @ copies,
    ]
    return torch.stack(sums)


def _from_grams(z: Tensor) -> Tensor:
    """The same sums by Newton's identities, over pairs of samples, in O(N²·D + N·D²).

    With G_p the Gram matrix of Z^p, they are the sums of the entries of

        e₂ = (G₁² − G₂) / 2
        e₃ = (G₁³ − 3·G₁G₂ + 2·G₃) / 6
        e₄ = (G₁⁴ − 6·G₁²G₂ + 3·G₂² + 8·G₁G₃ − 6·G₄) / 24

    where products are elementwise, and of G₁³ and G₁⁴. Terms with one or two G
    need no N×N matrix.
    """
    q = z * z
    cube = q * z
    totals = torch.zeros(4, dtype=torch.float64)
    for start in range(0, len(z), _STRIP_ROWS):
        rows = slice(start, start + _STRIP_ROWS)
        g1 = z[rows] @ z[start:].T
        g2 = q[rows] @ q[start:].T
        # Columns right of the strip's own block stand for their mirror images too.
        copies = torch.full((g1.shape[1],), 2.0, dtype=torch.float64)
        copies[: len(g1)] = 1
        squared = g1 * g1
        cubed = (squared * g1).sum(0)
        fourth = (squared * squared).sum(0)
        mixed_third = g1.mul_(g2).sum(0)
        mixed_fourth = squared.mul_(-2).add_(g2).mul_(g2).sum(0)
        totals += torch.stack([cubed, fourth, mixed_third, mixed_fourth]).double() @ copies
    cubes, fourths, mixed_thirds, mixed_fourths = totals
    cubic = cubes - 3 * mixed_thirds
    quartic = fourths + 3 * mixed_fourths
    e2 = (_squared_norm(z.T @ z) - _squared_norm(q.sum(0))) / 2
    e3 = (cubic + 2 * _squared_norm(cube.sum(0))) / 6
    e4 = (quartic + 8 * _squared_norm(z.T @ cube) - 6 * _squared_norm((q * q).sum(0))) / 24
    return torch.stack([e2, e3, e4, cubes, fourths])


def _squared_norm(values: Tensor) -> Tensor:
    return values.double().square().sum()
