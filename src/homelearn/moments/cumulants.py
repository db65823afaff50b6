"""The energies with repeated indices: every cumulant whose indices are not all equal.

With G = ZZᵀ, C = ZᵀZ/N, and powers elementwise but for C⁴, all squared cumulants sum to

    order 3:  mean_nm G³
    order 4:  mean_nm G⁴ − 6·mean_n (mean_m G²)² + 3·(mean_nm G²)² + 6·tr(C⁴)

and each feature's own cumulant is taken away. All inputs here are already standardised.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from homelearn.moments.pairs import pair_count, pair_mean

# So few features have few enough cumulants to form them, and the sums above would cancel.
MOST_FEATURES_DIRECTLY = 16


def cumulant_energies(z: Tensor, orders: Sequence[int], unbiased: bool) -> Tensor:
    """The energy of (N, D) `z` for each of `orders`, which lie in 2..4, in O(N²·D)."""
    features = z.shape[1]
    if features <= MOST_FEATURES_DIRECTLY:
        sums = [_directly(z, order, unbiased) for order in orders]
    else:
        by_order = _from_gram(z, max(orders), unbiased)
        sums = [by_order[order - 2] for order in orders]
    tuples = [float(features**order - features) for order in orders]
    return torch.stack([total / count for total, count in zip(sums, tuples, strict=True)])


def _directly(z: Tensor, order: int, unbiased: bool) -> Tensor:
    """The sum of the squared cumulants, from the tensor that holds them, in O(N·D^K)."""
    count, features = z.shape
    pairs = (z[:, :, None] * z[:, None]).flatten(1)
    left = z if order == 2 else pairs
    right = pairs if order == 4 else z
    cumulants = left.T @ right / count
    if order == 4:
        c = z.T @ z / count
        gaussian = c[:, :, None, None] * c
        gaussian = gaussian + gaussian.transpose(1, 2) + gaussian.transpose(1, 3)
        cumulants = cumulants - gaussian.reshape(cumulants.shape)
    squares = cumulants.square()
    if unbiased:
        own_products = left.square().T @ right.square()
        squares = (count**2 * squares - own_products) / pair_count(count, unbiased)
    # In the flat tensor, the entries whose indices are all equal lie evenly apart.
    stride = (features**order - 1) // (features - 1)
    is_own = torch.arange(features**order, device=z.device) % stride == 0
    return squares.flatten().masked_fill(is_own, 0).sum()


def _from_gram(z: Tensor, highest: int, unbiased: bool) -> list[Tensor]:
    """The same sums, for the orders from 2 to `highest`."""

    def kernel(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
        gram = rows[0] @ columns[0].T
        squared = gram * gram
        terms = [squared, squared * gram]
        if highest == 4:
            # A tile holds whole rows of G, and so their means.
            terms.append(squared * (squared - 6 * squared.mean(1, keepdim=True)))
        return torch.stack(terms)

    means = pair_mean(kernel, [z], unbiased=unbiased, depth=12)
    q = z * z
    sums = [means[0] - _squared_means(q, unbiased), means[1] - _squared_means(q * z, unbiased)]
    if highest == 4:
        # A constant feature has a variance of 0, not of 1.
        kurtoses = (q * q).mean(0) - 3 * q.mean(0).square()
        gaussian = 3 * means[0].square() + 6 * trace_of_fourth_power(z)
        sums.append(means[2] + gaussian - kurtoses.square().sum())
    return sums


def trace_of_fourth_power(z: Tensor) -> Tensor:
    """tr(C⁴). G/N has the same eigenvalues as C, so the smaller of the two serves."""
    count, features = z.shape
    short = z if count <= features else z.T
    matrix = short @ short.T / count
    return (matrix @ matrix).square().sum()


def _squared_means(values: Tensor, unbiased: bool) -> Tensor:
    """Σ_d mean_nm v_nd·v_md, over n ≠ m if `unbiased`."""
    products = values.sum(0).square().sum()
    if unbiased:
        products = products - values.square().sum()
    return products / pair_count(len(values), unbiased)
