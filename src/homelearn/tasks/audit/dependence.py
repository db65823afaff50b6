"""Mixed moments of orders 2 to 4, beside a null in which each feature is shuffled on its own."""

import math
from collections.abc import Callable
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from homelearn.moments.values import low_order_energies

SHUFFLES = 199
# With fewer rows a feature than this, whitening would mostly fit noise.
ROWS_A_WHITENED_FEATURE = 4


class OrderTest(TypedDict):
    energy: float
    null_energy: float
    p_value: float
    detection_limit: float
    """The size at which one lone moment would be found about half of the time."""


def order_tests(z: Tensor, rng: np.random.Generator) -> dict[str, OrderTest]:
    """Tests of standardised `z` against independence, for each order up to 4 that it has."""
    return _against_shuffles(z, rng, lambda shuffled: shuffled)


def tests_beyond_correlation(z: Tensor, rng: np.random.Generator) -> dict[str, OrderTest]:
    """The same for orders 3 and 4, with `z` and every shuffle whitened."""
    tests = _against_shuffles(whiten(z), rng, whiten)
    return {order: test for order, test in tests.items() if order != "2"}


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
        if pivot[column] > 1e-3:
            unexplained.addr_(pivot, pivot, alpha=-1 / float(pivot[column]))
            columns.append(column)
    return columns


def whiten(z: Tensor) -> Tensor:
    """ZCA: the uncorrelated features nearest to centred `z`."""
    variances, axes = torch.linalg.eigh((z.T @ z / len(z)).double())
    white: Tensor = z @ ((axes * variances.clamp(min=1e-8).rsqrt()) @ axes.T).to(z.dtype)
    return white


def _against_shuffles(
    z: Tensor, rng: np.random.Generator, prepare: Callable[[Tensor], Tensor]
) -> dict[str, OrderTest]:
    if z.shape[1] < 2:
        return {}
    columns = z.T.contiguous().numpy()
    nulls = torch.stack(
        [
            low_order_energies(prepare(torch.from_numpy(rng.permuted(columns, axis=1)).T))
            for _ in range(SHUFFLES)
        ]
    )
    tests = {}
    for order, (energy, null) in enumerate(zip(low_order_energies(z), nulls.T, strict=True), 2):
        margin = float(null.quantile(0.95) - null.median())
        tests[str(order)] = OrderTest(
            energy=float(energy),
            null_energy=float(null.mean()),
            # Discrete features tie with their shuffles, and rounding must not break the tie.
            p_value=(1 + int((null >= energy * (1 - 1e-6)).sum())) / (1 + SHUFFLES),
            detection_limit=math.sqrt(margin * math.comb(z.shape[1], order)),
        )
    return tests
