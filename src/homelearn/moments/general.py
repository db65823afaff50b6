"""The energy of any order, written to be read. The tuned path is tested against it.

For a pair of samples let x_d = z_nd·z_md. The energy of order K is the mean over pairs of
m_K = e_K(x) / C(D, K), where e_K is the elementary symmetric polynomial. Working with m_K
rather than e_K keeps C(D, K) from overflowing. All inputs here are already standardised.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from homelearn.moments.pairs import grams, pair_mean, powers


def energies(z: Tensor, orders: Sequence[int], unbiased: bool) -> Tensor:
    """R_K of (N, D) `z` for each of `orders`, in O(K·N²·D)."""
    features = z.shape[1]
    highest = max(orders)

    def from_grams(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        means = _newton(grams(rows, columns), features)
        return torch.stack([means[order] for order in orders])

    def from_products(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        # The products z_nd·z_md have shape (D, rows, N).
        means = _recurrence(rows[0].T[:, :, None] * columns[0].T[:, None], highest)
        return torch.stack([means[order] for order in orders])

    if _newton_is_accurate(highest, features):
        return pair_mean(from_grams, powers(z, highest), unbiased=unbiased, depth=6 * highest)
    return pair_mean(from_products, [z], unbiased=unbiased, depth=features * (2 * highest + 2))


def diagonal_energies(z: Tensor, orders: Sequence[int]) -> Tensor:
    """The mean of m_K over the pairs n = m alone, in O(K·N·D)."""
    features = z.shape[1]
    highest = max(orders)
    squares = z.square()
    if _newton_is_accurate(highest, features):
        means = _newton([power.sum(1) for power in powers(squares, highest)], features)
    else:
        means = list(_recurrence(squares.T, highest))
    return torch.stack([means[order].mean() for order in orders])


def _newton_is_accurate(order: int, features: int) -> bool:
    # Beyond this, the alternating sum cancels on heavy-tailed features.
    return order <= max(3, min(8, features // 8))


def _newton(power_sums: Sequence[Tensor], features: int) -> list[Tensor]:
    """m_0 .. m_K from the power sums s_p = Σ_d x_d^p, in O(K²) for each pair.

    Newton's identities say K·e_K = Σ_{p=1..K} (−1)^(p−1) · e_{K−p} · s_p.
    """
    means = [torch.ones_like(power_sums[0])]
    for order in range(1, len(power_sums) + 1):
        total = torch.zeros_like(means[0])
        factor = -1 / order
        for p in range(1, order + 1):
            # This keeps the factor at (−1)^(p−1) · C(D, K−p) / (K · C(D, K)).
            factor *= -(order - p + 1) / (features - order + p)
            total = total + means[order - p] * (factor * power_sums[p - 1])
        means.append(total)
    return means


def _recurrence(products: Tensor, highest: int) -> Tensor:
    """m_0 .. m_K from x of shape (D, ...), in O(K·D) for each pair. Nothing cancels.

    Feature d turns m_K into (1 − K/d)·m_K + K/d·x_d·m_{K−1}.
    """
    order = torch.arange(highest + 1, device=products.device, dtype=products.dtype)
    order = order.view(-1, *[1] * (products.ndim - 1))
    means = (order == 0).to(products.dtype).expand(-1, *products.shape[1:])
    for seen, x in enumerate(products.unbind(), start=1):
        # Of the sets of K among `seen` features, a share K / seen holds the newest one.
        share = (order / seen).clamp(max=1)
        means = (1 - share) * means + share * x * means.roll(1, 0)
    return means
