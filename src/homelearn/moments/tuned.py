"""Orders 2 and 3 of the biased energy, with a hand-derived gradient.

With Q = Z², G₁ = ZZᵀ, G₂ = QQᵀ, s_p the column sums of Z^p, α = w₂/(N²·C(D,2)) and
β = w₃/(N²·C(D,3)):

    value    = α/2·(ΣG₁² − s₂·s₂) + β/6·(ΣG₁∘(G₁² − 3G₂) + 2·s₃·s₃)
    gradient = (2α·G₁ + β·(G₁² − G₂))·Z + Z∘(−2β·G₁Q − 2α·s₂ + 2β·Z∘s₃)

With repeated indices β = 6·w₃/(N²·(D³ − D)), and G₂ is not needed:

    value    = α/2·(ΣG₁² − s₂·s₂) + β/6·(ΣG₁³ − s₃·s₃)
    gradient = (2α·G₁ + β·G₁²)·Z + Z∘(−2α·s₂ − β·Z∘s₃)

G₁ and G₂ are symmetric, so only the tiles of one triangle are formed. Each adds its part to the
gradient of both its rows and its columns, and no N×N matrix is ever kept. Where N ≥ 2D, the D×D
matrix C = ZᵀQ is cheaper than G₂: ΣG₁∘G₂ = ΣC², G₂Z = QCᵀ and G₁Q = ZC.
"""

from typing import Any

import torch
from torch import Tensor

from homelearn.core.linear import add_product, gram, linear
from homelearn.moments.cross import feature_form_is_cheaper

TILE_SIDE = 1024
_SMALLEST_CPU_TILE_SIDE = 512


def second_and_third(
    z: Tensor, second: float, third: float, repeats: bool = False
) -> tuple[Tensor, Tensor]:
    """second·R₂ + third·R₃ of standardised (N, D) `z`, and (R₂, R₃) detached, in O(N²·D)."""
    with_gradient = torch.is_grad_enabled() and z.requires_grad
    total, energies, _ = _Energy.apply(z, second, third, repeats, with_gradient)
    return total, energies


class _Energy(torch.autograd.Function):
    """Its forward pass takes no context, which is the form that `torch.func` needs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        z: Tensor, second: float, third: float, repeats: bool, with_gradient: bool
    ) -> tuple[Tensor, ...]:
        energies, gradient = _sweep(z, second, third, repeats, with_gradient)
        total = second * energies[0] + third * energies[1]
        if gradient is None:
            gradient = z.new_empty(0)
        return total, energies, gradient

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        z, *ctx.settings, _ = inputs
        _, energies, gradient = output
        ctx.save_for_backward(z, gradient)
        ctx.mark_non_differentiable(energies, gradient)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        z, gradient = ctx.saved_tensors
        if torch.is_grad_enabled() or not gradient.numel():
            # A second derivative may be asked for, and the stored gradient is a constant.
            gradient = _plain_gradient(z, *ctx.settings)
        of_z = None if upstream[0] is None else gradient * upstream[0]
        return of_z, None, None, None, None


def _factors(z: Tensor, repeats: bool) -> tuple[float, float]:
    """α and β for weights of 1."""
    count, features = z.shape
    per_pair = 2 / count**2 / (features * (features - 1))
    third_indices = features + 1 if repeats else features - 2
    return per_pair, 3 * per_pair / third_indices


def _plain_gradient(z: Tensor, second: float, third: float, repeats: bool) -> Tensor:
    """The formula as it stands, which autograd can differentiate. It holds N×N matrices."""
    per_pair, per_triple = _factors(z, repeats)
    alpha = second * per_pair
    beta = third * per_triple
    q = z * z
    g1 = z @ z.T
    s2 = q.sum(0)
    s3 = (q * z).sum(0)
    if repeats:
        return (2 * alpha * g1 + beta * g1 * g1) @ z - 2 * alpha * z * s2 - beta * q * s3
    g2 = q @ q.T
    elementwise_term = 2 * z * (beta * (z * s3 - g1 @ q) - alpha * s2)
    return (2 * alpha * g1 + beta * (g1 * g1 - g2)) @ z + elementwise_term


def _sweep(
    z: Tensor, second: float, third: float, repeats: bool, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    """(R₂, R₃), and the gradient as product_term + Z∘z_factor, in one pass over the tiles."""
    per_pair, per_triple = _factors(z, repeats)
    alpha = second * per_pair
    beta = third * per_triple

    q = z * z
    cubes = q * z
    s2 = q.sum(0)
    s3 = cubes.sum(0)
    pairs = -s2.dot(s2)
    of_cubes = -1 if repeats else 2
    triples = of_cubes * s3.dot(s3)
    if with_gradient:
        # Fresh N×D memory costs as much as a pass over it, so the cubes' buffer is used again.
        z_factor = cubes.copy_(-2 * alpha * s2).addcmul_(z, of_cubes * beta * s3)
        product_term = torch.zeros_like(z)

    needs_g2 = not repeats and not feature_form_is_cheaper(z)
    if not repeats and not needs_g2:
        c = linear(z.T, q.T)
        # The diagonal is s₃, and must cancel against it. A product's long sums round worse.
        c.diagonal().copy_(s3)
        triples = triples - 3 * c.square().sum()
        if with_gradient:
            add_product(z_factor, z, c, -2 * beta)
            add_product(product_term, q, c.T, -beta)

    def add_to_gradient(rows: slice, columns: slice, g1: Tensor, mixing: Tensor) -> None:
        if needs_g2:
            add_product(z_factor[rows], g1, q[columns], -2 * beta)
        add_product(product_term[rows], mixing, z[columns])

    side = _tile_side(z)
    blocks = [slice(start, start + side) for start in range(0, len(z), side)]
    triangle = [(i, j) for i in range(len(blocks)) for j in range(i, len(blocks))]
    for i, j in triangle:
        rows = blocks[i]
        columns = blocks[j]
        g1 = _gram_tile(z, rows, columns)
        g2 = _gram_tile(q, rows, columns) if needs_g2 else 0.0
        squared = g1 * g1
        # A tile off the diagonal stands for its mirror image too.
        copies = 1 if i == j else 2
        pairs = pairs + copies * squared.sum()
        if with_gradient:
            # In place, 2α·G₁ + β·(G₁² − G₂).
            mixing = squared.sub(g2).mul_(beta).add_(g1, alpha=2 * alpha)
            add_to_gradient(rows, columns, g1, mixing)
            if i != j:
                add_to_gradient(columns, rows, g1.T, mixing.T)
        # In place, G₁∘(G₁² − 3G₂).
        triples = triples + copies * squared.sub_(g2, alpha=3).mul_(g1).sum()

    energies = torch.stack([pairs * (per_pair / 2), triples * (per_triple / 6)])
    if not with_gradient:
        return energies, None
    return energies, product_term.addcmul_(z_factor, z)


def _gram_tile(z: Tensor, rows: slice, columns: slice) -> Tensor:
    return gram(z[rows]) if rows == columns else linear(z[rows], z[columns])


def _tile_side(z: Tensor) -> int:
    """Small tiles spare a CPU fresh memory. An accelerator would pay for the kernel launches."""
    if not z.is_cpu:
        return 2 * TILE_SIDE
    return min(TILE_SIDE, max(_SMALLEST_CPU_TILE_SIDE, len(z) // 4))
