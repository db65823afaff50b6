"""The public energies, and the choice of the cheapest path to each."""

from collections.abc import Mapping

import torch
from torch import Tensor

from homelearn.moments import general
from homelearn.moments.cross import correlation_energy, cross_energy, feature_form_is_cheaper
from homelearn.moments.cumulants import MOST_FEATURES_DIRECTLY, cumulant_energies
from homelearn.moments.inputs import (
    check_order,
    check_repeated_order,
    check_views,
    even_blocks,
    full_precision,
    standardise,
)
from homelearn.moments.tuned import second_and_third


def moment_energy(z: Tensor, order: int, unbiased: bool = False, repeats: bool = False) -> Tensor:
    """R_K: the mean, over all sets S of K distinct features, of (mean_n Π_{d∈S} z_nd)².

    `z` is (N, D), and is standardised here. Independent features give about 1/N. The `unbiased`
    form leaves out each sample's product with itself; it gives about 0, and can be negative.
    The cost is O(K·N²·D), and the result is a scalar in float32 or float64.

    With `repeats`, K is at most 4, and the mean is of the squared cumulants of all D^K − D index
    tuples that are not all equal. That also sees E[z₁²z₂], which distinct features leave free.
    """
    check_views([z])
    if repeats:
        order = check_repeated_order(order, unbiased, z.shape[1])
    else:
        order = check_order(order, z.shape[1])
    with full_precision(z):
        energy, _ = weighted_energy(standardise(z), {order: 1.0}, unbiased, repeats)
    return energy


def cross_moment_energy(
    z1: Tensor, z2: Tensor, z3: Tensor | None = None, unbiased: bool = False
) -> Tensor:
    """As `moment_energy`, with each factor from another view. The order is the number of views.

    Order 2 is the mean squared off-diagonal cross-correlation, as in Barlow Twins.
    """
    views = [z1, z2] if z3 is None else [z1, z2, z3]
    check_views(views)
    check_order(len(views), z1.shape[1])
    with full_precision(z1):
        return cross_energy([standardise(view) for view in views], unbiased)


def weighted_energy(
    z: Tensor, weights: Mapping[int, float], unbiased: bool, repeats: bool = False
) -> tuple[Tensor, Tensor]:
    """Σ_K weight_K·R_K of standardised `z`, and the R_K, detached, in the order of `weights`."""
    orders = list(weights)
    is_narrow = repeats and z.shape[1] <= MOST_FEATURES_DIRECTLY
    if orders == [2] and feature_form_is_cheaper(z):
        energies = correlation_energy(z, z, unbiased)[None]
    elif max(orders) == 3 and not unbiased and not is_narrow:
        total, from_order_2 = second_and_third(z, weights.get(2, 0.0), weights[3], repeats)
        return total, torch.stack([from_order_2[order - 2] for order in orders])
    elif repeats:
        energies = cumulant_energies(z, orders, unbiased)
    else:
        energies = general.energies(z, orders, unbiased)
    return weigh(energies, weights), energies.detach()


def block_energy(
    z: Tensor, weights: Mapping[int, float], unbiased: bool, block_size: int
) -> tuple[Tensor, Tensor]:
    """An estimate of `weighted_energy` from pairs within random blocks of rows, in O(N·B·D).

    Its mean over the random draw is the exact value, and so is its gradient's.
    """
    count = len(z)
    blocks = even_blocks(z[torch.randperm(count, device=z.device)], block_size)
    total = z.new_zeros(())
    energies = z.new_zeros(len(weights))
    # A block's biased energy gives the diagonal, the pairs n = m, too large a share. That is
    # corrected afterwards, so that the blocks can take the tuned path.
    exact_diagonal_share = 0.0 if unbiased else 1 / count
    diagonal_share = 0.0
    distinct_pairs = sum(len(block) * (len(block) - 1) for block in blocks)
    for block in blocks:
        share = (1 - exact_diagonal_share) * len(block) ** 2 / distinct_pairs
        block_total, block_energies = weighted_energy(block, weights, unbiased=False)
        total = total + share * block_total
        energies = energies + share * block_energies
        diagonal_share += share / len(block)
    diagonal = general.diagonal_energies(z, list(weights))
    correction = (exact_diagonal_share - diagonal_share) * diagonal
    return total + weigh(correction, weights), energies + correction.detach()


def weigh(energies: Tensor, weights: Mapping[int, float]) -> Tensor:
    """Σ_K weight_K·R_K, for energies in the order of `weights`."""
    terms = [energies[index] * weight for index, weight in enumerate(weights.values())]
    return torch.stack(terms).sum()
