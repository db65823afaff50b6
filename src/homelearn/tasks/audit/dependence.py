"""Mixed moments of orders 2 to 4, beside a null in which each feature is shuffled on its own."""

import math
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


def order_tests(z: Tensor, rng: np.random.Generator, whitened: bool) -> dict[str, OrderTest]:
    """Tests of standardised (N, D) `z` against independence, for each order up to 4 that it has.

    If `whitened`, so are `z` and every shuffle, which leaves nothing to test at order 2.
    """
    if z.shape[1] < 2:
        return {}
    if whitened:
        z = whiten(z)
    columns = z.T.contiguous().numpy()
    nulls = []
    for _ in range(SHUFFLES):
        shuffled = torch.from_numpy(rng.permuted(columns, axis=1)).T
        nulls.append(low_order_energies(whiten(shuffled) if whitened else shuffled))
    tests = {}
    by_order = zip(low_order_energies(z), torch.stack(nulls).T, strict=True)
    for order, (energy, null) in enumerate(by_order, start=2):
        if whitened and order == 2:
            continue
        # Discrete features tie with their shuffles, and rounding must not break the tie.
        as_large = int((null >= energy * (1 - 1e-6)).sum())
        margin = float(null.quantile(0.95) - null.median())
        tests[str(order)] = OrderTest(
            energy=float(energy),
            null_energy=float(null.mean()),
            p_value=(1 + as_large) / (1 + SHUFFLES),
            detection_limit=math.sqrt(margin * math.comb(z.shape[1], order)),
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
