"""Orders 2 and 3 of the biased energy, with a hand-derived gradient.

With Q = Z², G₁ = ZZᵀ, G₂ = QQᵀ, s_p the column sums of Z^p, α = w₂/(N²·C(D,2)) and
β = w₃/(N²·C(D,3)):

    value    = α/2·(ΣG₁² − s₂·s₂) + β/6·(ΣG₁∘(G₁² − 3G₂) + 2·s₃·s₃)
    gradient = (2α·G₁ + β·(G₁² − G₂))·Z + Z∘(−2β·G₁Q − 2α·s₂ + 2β·Z∘s₃)

The gradient is finished while each tile of G's rows exists, so no N×N matrix is ever kept.
"""

from typing import Any

import torch
from torch import Tensor

from homelearn.moments import general

STRIP_WIDTH = 128
TILE_ELEMENTS = 2**22


def second_and_third(z: Tensor, second: float, third: float) -> tuple[Tensor, Tensor]:
    """second·R₂ + third·R₃ of standardised `z`, and (R₂, R₃) without a gradient."""
    with_gradient = torch.is_grad_enabled() and z.requires_grad
    result: tuple[Tensor, Tensor] = _Energy.apply(z, second, third, with_gradient)
    return result


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, z: Tensor, second: float, third: float, with_gradient: bool
    ) -> tuple[Tensor, Tensor]:
        energies, gradient = _sweep(z, second, third, with_gradient)
        ctx.save_for_backward(z, gradient)
        ctx.weights = second, third
        ctx.mark_non_differentiable(energies)
        return second * energies[0] + third * energies[1], energies

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None, None]:
        z, gradient = ctx.saved_tensors
        if torch.is_grad_enabled():
            # A second derivative was asked for, and the stored gradient is a constant.
            energies = general.energies(z, (2, 3), unbiased=False)
            value = ctx.weights[0] * energies[0] + ctx.weights[1] * energies[1]
            (gradient,) = torch.autograd.grad(value, z, create_graph=True)
        return gradient * upstream[0], None, None, None


def _sweep(
    z: Tensor, second: float, third: float, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    count, features = z.shape
    per_pair = 2 / count**2 / (features * (features - 1))
    per_triple = 3 * per_pair / (features - 2)
    alpha, beta = second * per_pair, third * per_triple

    q = z * z
    cubes = q * z
    s2, s3 = q.sum(0), cubes.sum(0)
    pairs, triples = -s2.dot(s2), 2 * s3.dot(s3)
    # Fresh N×D memory costs as much as a pass over it, so the cubes' buffer becomes the gradient.
    gradient = cubes.copy_(-2 * alpha * s2).addcmul_(z, 2 * beta * s3) if with_gradient else None

    tile = max(1, TILE_ELEMENTS // count)
    for start in range(0, count, tile):
        rows = slice(start, start + tile)
        g1, g2 = (_gram(x) if tile >= count else x[rows] @ x.T for x in (z, q))
        squared = g1 * g1
        pairs = pairs + squared.sum()
        if gradient is not None:
            gradient[rows].addmm_(g1, q, alpha=-2 * beta).mul_(z[rows])
            gradient[rows].addmm_(squared.sub(g2).mul_(beta).add_(g1, alpha=2 * alpha), z)
        triples = triples + squared.sub_(g2, alpha=3).mul_(g1).sum()

    return torch.stack([pairs * (per_pair / 2), triples * (per_triple / 6)]), gradient


def _gram(x: Tensor) -> Tensor:
    """X·Xᵀ. A CPU computes strips of the lower triangle, and so saves nearly half of the work.

    An accelerator would pay more for the extra kernel launches than it saves.
    """
    count = len(x)
    width = max(STRIP_WIDTH, count // 8)
    if not x.is_cpu or count <= width:
        return x @ x.T
    gram = x.new_empty(count, count)
    for start in range(0, count, width):
        stop = start + width
        strip = x[start:] @ x[start:stop].T
        gram[start:, start:stop] = strip
        gram[start:stop, stop:] = strip[width:].T
    return gram
