"""Orders 2 and 3 of the biased energy, with a hand-derived gradient.

With Q = Z², G₁ = ZZᵀ, G₂ = QQᵀ, s_p the column sums of Z^p, α = w₂/(N²·C(D,2)) and
β = w₃/(N²·C(D,3)):

    value    = α/2·(ΣG₁² − s₂·s₂) + β/6·(ΣG₁∘(G₁² − 3G₂) + 2·s₃·s₃)
    gradient = (2α·G₁ + β·(G₁² − G₂))·Z + Z∘(−2β·G₁Q − 2α·s₂ + 2β·Z∘s₃)

G₁ and G₂ are symmetric, so only the tiles of one triangle are formed. Each adds its part to the
gradient of both its rows and its columns, and no N×N matrix is ever kept. Where N ≥ 2D, the D×D
matrix C = ZᵀQ is cheaper than G₂: ΣG₁∘G₂ = ΣC², G₂Z = QCᵀ and G₁Q = ZC.
"""

from itertools import combinations_with_replacement
from typing import Any

import torch
from torch import Tensor

from homelearn.core.linear import add_product, linear
from homelearn.moments.cross import feature_form_is_cheaper

TILE_SIDE = 1024


def second_and_third(z: Tensor, second: float, third: float) -> tuple[Tensor, Tensor]:
    """second·R₂ + third·R₃ of standardised `z`, and (R₂, R₃) without a gradient."""
    with_gradient = torch.is_grad_enabled() and z.requires_grad
    total, energies, _ = _Energy.apply(z, second, third, with_gradient)
    return total, energies


class _Energy(torch.autograd.Function):
    """Its forward pass takes no context, which is the form that `torch.func` needs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(z: Tensor, second: float, third: float, with_gradient: bool) -> tuple[Tensor, ...]:
        energies, gradient = _sweep(z, second, third, with_gradient)
        total = second * energies[0] + third * energies[1]
        return total, energies, z.new_empty(0) if gradient is None else gradient

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.save_for_backward(inputs[0], output[2])
        ctx.weights = inputs[1:3]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, None, None, None]:
        z, gradient = ctx.saved_tensors
        if torch.is_grad_enabled() or not gradient.numel():
            # A second derivative may be asked for, and the stored gradient is a constant.
            gradient = _plain_gradient(z, *ctx.weights)
        return None if upstream[0] is None else gradient * upstream[0], None, None, None


def _factors(z: Tensor) -> tuple[float, float]:
    """α and β for weights of 1."""
    count, features = z.shape
    per_pair = 2 / count**2 / (features * (features - 1))
    return per_pair, 3 * per_pair / (features - 2)


def _plain_gradient(z: Tensor, second: float, third: float) -> Tensor:
    per_pair, per_triple = _factors(z)
    alpha = second * per_pair
    beta = third * per_triple
    q = z * z
    g1 = z @ z.T
    g2 = q @ q.T
    s2 = q.sum(0)
    s3 = (q * z).sum(0)
    own = 2 * z * (beta * (z * s3 - g1 @ q) - alpha * s2)
    return (2 * alpha * g1 + beta * (g1 * g1 - g2)) @ z + own


def _sweep(
    z: Tensor, second: float, third: float, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    count = len(z)
    per_pair, per_triple = _factors(z)
    alpha = second * per_pair
    beta = third * per_triple

    q = z * z
    cubes = q * z
    s2 = q.sum(0)
    s3 = cubes.sum(0)
    pairs = -s2.dot(s2)
    triples = 2 * s3.dot(s3)
    # Fresh N×D memory costs as much as a pass over it, so the cubes' buffer becomes the gradient.
    gradient = cubes.copy_(-2 * alpha * s2).addcmul_(z, 2 * beta * s3) if with_gradient else None

    tile = _tile_side(z)
    blocks = [slice(start, start + tile) for start in range(0, count, tile)]
    direct = torch.zeros_like(z) if with_gradient else None
    if is_tall := feature_form_is_cheaper(z):
        crossed = linear(z.T, q.T)
        # The diagonal is s₃, and must cancel against it. A product's long sums round worse.
        crossed.diagonal().copy_(s3)
        triples = triples - 3 * crossed.square().sum()
        if gradient is not None and direct is not None:
            add_product(gradient, z, crossed, -2 * beta)
            add_product(direct, q, crossed.T, -beta)
    for i, j in combinations_with_replacement(range(len(blocks)), 2):
        g1 = linear(z[blocks[i]], z[blocks[j]])
        g2 = 0.0 if is_tall else linear(q[blocks[i]], q[blocks[j]])
        squared = g1 * g1
        copies = 1 if i == j else 2
        pairs = pairs + copies * squared.sum()
        if gradient is not None and direct is not None:
            mixing = squared.sub(g2).mul_(beta).add_(g1, alpha=2 * alpha)
            for own, other, plain, mixed in [(i, j, g1, mixing), (j, i, g1.T, mixing.T)][:copies]:
                if not is_tall:
                    add_product(gradient[blocks[own]], plain, q[blocks[other]], -2 * beta)
                add_product(direct[blocks[own]], mixed, z[blocks[other]])
        triples = triples + copies * squared.sub_(g2, alpha=3).mul_(g1).sum()

    energies = torch.stack([pairs * (per_pair / 2), triples * (per_triple / 6)])
    return energies, None if gradient is None or direct is None else direct.addcmul_(gradient, z)


def _tile_side(z: Tensor) -> int:
    """Small tiles spare a CPU fresh memory. An accelerator would pay for the kernel launches."""
    return min(TILE_SIDE, max(256, len(z) // 4)) if z.is_cpu else 2 * TILE_SIDE
