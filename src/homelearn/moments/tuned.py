"""Orders 2 and 3 of the biased energy, with a hand-derived gradient.

With Q = Z², G₁ = ZZᵀ, G₂ = QQᵀ, s_p the column sums of Z^p, α = w₂/(N²·C(D,2)) and
β = w₃/(N²·C(D,3)):

    value    = α/2·(ΣG₁² − s₂·s₂) + β/6·(ΣG₁∘(G₁² − 3G₂) + 2·s₃·s₃)
    gradient = (2α·G₁ + β·(G₁² − G₂))·Z + Z∘(−2β·G₁Q − 2α·s₂ + 2β·Z∘s₃)

The gradient is accumulated while each strip of G exists, so no N×N matrix is ever kept.
"""

from typing import Any

import torch
from torch import Tensor

from homelearn.moments import general

# Strips cover only the upper triangle of G. On a CPU, narrow ones skip nearly half of its
# products. An accelerator pays more for extra kernel launches than it saves.
CPU_STRIP_ROWS = 128
STRIP_ELEMENTS = 2**24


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
    s2, s3 = q.sum(0), (q * z).sum(0)
    pairs, triples = -s2.dot(s2), 2 * s3.dot(s3)
    if with_gradient:
        # The two brackets of the gradient: what stands alone, and what multiplies Z.
        alone, factor = torch.empty_like(z), torch.addcmul(-2 * alpha * s2, z, 2 * beta * s3)

    rows = max(1, STRIP_ELEMENTS // count)
    if z.is_cpu:
        rows = min(rows, max(CPU_STRIP_ROWS, count // 8))
    for start in range(0, count, rows):
        stop = min(start + rows, count)
        g1, g2 = z[start:stop] @ z[start:].T, q[start:stop] @ q[start:].T
        squared = g1 * g1
        pairs = pairs + _mirrored_sum(squared)
        triples = triples + _mirrored_sum(squared.sub(g2, alpha=3).mul_(g1))
        if with_gradient:
            mixing = squared.sub_(g2).mul_(beta).add_(g1, alpha=2 * alpha)
            _add_mirrored_product(alone, mixing, z, start, 1.0, keep=start > 0)
            _add_mirrored_product(factor, g1, q, start, -2 * beta, keep=True)

    energies = torch.stack([pairs * (per_pair / 2), triples * (per_triple / 6)])
    return energies, alone.addcmul_(z, factor) if with_gradient else None


def _mirrored_sum(strip: Tensor) -> Tensor:
    """The sum of a strip of a symmetric matrix and of its mirror image below the diagonal."""
    columns = strip.sum(0)
    return columns.sum() + columns[len(strip) :].sum()


def _add_mirrored_product(
    total: Tensor, strip: Tensor, right: Tensor, start: int, scale: float, keep: bool
) -> None:
    """Add to `total` the share of scale·M·right that a strip of symmetric M accounts for.

    The first strip reaches every row, so without `keep` it can overwrite `total`.
    """
    stop = start + len(strip)
    total[start:stop].addmm_(strip, right[start:], beta=int(keep), alpha=scale)
    if stop < len(total):
        total[stop:].addmm_(
            strip[:, len(strip) :].T, right[start:stop], beta=int(keep), alpha=scale
        )
