"""Mixed moments of orders 2 to 4, beside a null in which each feature is shuffled on its own."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from homelearn.moments.values import low_order_energies

SHUFFLES = 199
# With fewer rows a feature than this, whitening would mostly fit noise.
ROWS_A_WHITENED_FEATURE = 4
# A feature is a mix of others if they leave no more than this share of its variance unexplained.
MIX_TOLERANCE = 1e-3


class OrderTest(TypedDict):
    energy: float
    null_energy: float
    p_value: float
    detection_limit: float
    """The size at which one lone moment would be found about half of the time."""


Tests = dict[str, OrderTest]
"""By the order."""


def order_tests(z: Tensor, rng: np.random.Generator) -> Tests:
    """Tests of standardised (N, D) `z` against independence, for each order up to 4 that it has."""
    if z.shape[1] < 2:
        return {}
    energies = [low_order_energies(each).distinct for each in _with_shuffles(z, rng)]
    return _tests(energies, _sets(z.shape[1]))


def whitened_tests(z: Tensor, rng: np.random.Generator) -> tuple[Tests, Tests]:
    """Of orders 3 and 4, with `z` and every shuffle whitened: without repeats, and with them."""
    features = z.shape[1]
    if features < 2:
        return {}, {}
    energies = [low_order_energies(whiten(each)) for each in _with_shuffles(whiten(z), rng)]
    distinct = _tests([each.distinct for each in energies], _sets(features))
    del distinct["2"]
    # E[z₁²z₂] stands among the tuples 3 times, and E[z₁²z₂²] 6 times.
    dilutions = {3: (features**3 - features) / 3, 4: (features**4 - features) / 6}
    return distinct, _tests([each.with_repeats for each in energies], dilutions)


def _sets(features: int) -> dict[int, float]:
    return {order: math.comb(features, order) for order in range(2, min(4, features) + 1)}


def _with_shuffles(z: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
    yield z
    columns = z.T.contiguous().numpy()
    for _ in range(SHUFFLES):
        yield torch.from_numpy(rng.permuted(columns, axis=1)).T


def _tests(energies: list[Tensor], dilutions: dict[int, float]) -> Tests:
    """The data's `energies` come first. A lone moment counts 1/dilution in its order's."""
    tests = {}
    for (order, dilution), values in zip(dilutions.items(), torch.stack(energies).T, strict=True):
        energy = values[0]
        null = values[1:]
        # Discrete features tie with their shuffles, and rounding must not break the tie.
        as_large = int((null >= energy * (1 - 1e-6)).sum())
        margin = float(null.quantile(0.95) - null.median())
        tests[str(order)] = OrderTest(
            energy=float(energy),
            null_energy=float(null.mean()),
            p_value=(1 + as_large) / (1 + SHUFFLES),
            detection_limit=math.sqrt(margin * dilution),
        )
    return tests


def whitenable(z: Tensor) -> list[int]:
    """Columns that can be whitened together: few enough, and none a mix of the others.

    Keeping columns, where PCA would mix them, keeps independent features independent and named.
    """
    unexplained = (z.T @ z / len(z)).double()
    columns: list[int] = []
    for column in range(z.shape[1]):
        if len(columns) >= len(z) // ROWS_A_WHITENED_FEATURE:
            break
        pivot = unexplained[column].clone()
        if pivot[column] > MIX_TOLERANCE:
            unexplained.addr_(pivot, pivot, alpha=-1 / float(pivot[column]))
            columns.append(column)
    return columns


def whiten(z: Tensor) -> Tensor:
    """ZCA: Z·(ZᵀZ/N)^(−½), the uncorrelated features nearest to centred `z`, in O(N·D² + D³)."""
    variances, axes = torch.linalg.eigh((z.T @ z / len(z)).double())
    inverse_root: Tensor = (axes * variances.clamp(min=1e-8).rsqrt()) @ axes.T
    return z @ inverse_root.to(z.dtype)
