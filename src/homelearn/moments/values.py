"""The values of R₂, R₃ and R₄ together, without a gradient, for callers that need hundreds."""

import math

import torch
from torch import Tensor

# Up to this many features, forming the moments costs less than going over pairs of samples.
MOST_FEATURES_DIRECTLY = 32
_STRIP_ROWS = 128


def low_order_energies(z: Tensor) -> Tensor:
    """The biased energies of orders 2 to min(4, D) of standardised (N, D) `z`, in float64."""
    count, features = z.shape
    sums = _directly(z) if features <= MOST_FEATURES_DIRECTLY else _from_grams(z)
    sets = [math.comb(features, order) for order in range(2, min(4, features) + 1)]
    return sums[: len(sets)] / torch.tensor(sets, dtype=torch.float64) / count**2


def _directly(z: Tensor) -> Tensor:
    """Σ_S (Σ_n Π_{d∈S} z_nd)² over the sets S of 2, 3 and 4 features, in O(N·D⁴)."""
    first, second = torch.triu_indices(z.shape[1], z.shape[1], offset=1)
    columns = z.T.contiguous()
    pairs = columns[first] * columns[second]
    # Taking only rising indices counts each set once.
    triples = (pairs @ z)[second[:, None] < torch.arange(z.shape[1])]
    quadruples = (pairs @ pairs.T)[second[:, None] < first]
    return torch.stack([_squared_norm(sums) for sums in (pairs.sum(1), triples, quadruples)])


def _from_grams(z: Tensor) -> Tensor:
    """The same sums by Newton's identities, over pairs of samples, in O(N²·D + N·D²).

    With G_p the Gram matrix of Z^p, they are the sums of the entries of

        e₂ = (G₁² − G₂) / 2
        e₃ = (G₁³ − 3·G₁G₂ + 2·G₃) / 6
        e₄ = (G₁⁴ − 6·G₁²G₂ + 3·G₂² + 8·G₁G₃ − 6·G₄) / 24

    where products are elementwise. Terms with one or two G need no N×N matrix.
    """
    q = z * z
    cube = q * z
    cubic = torch.zeros((), dtype=torch.float64)
    quartic = torch.zeros((), dtype=torch.float64)
    for start in range(0, len(z), _STRIP_ROWS):
        rows = slice(start, start + _STRIP_ROWS)
        g1 = z[rows] @ z[start:].T
        g2 = q[rows] @ q[start:].T
        # Columns right of the strip's own block stand for their mirror images too.
        copies = torch.full((g1.shape[1],), 2.0, dtype=torch.float64)
        copies[: len(g1)] = 1
        squared = g1 * g1
        cubic = cubic + squared.sub(g2, alpha=3).mul_(g1).sum(0).double() @ copies
        fourth = squared.sub(g2, alpha=6).mul_(squared).addcmul_(g2, g2, value=3)
        quartic = quartic + fourth.sum(0).double() @ copies
    e2 = (_squared_norm(z.T @ z) - _squared_norm(q.sum(0))) / 2
    e3 = (cubic + 2 * _squared_norm(cube.sum(0))) / 6
    e4 = (quartic + 8 * _squared_norm(z.T @ cube) - 6 * _squared_norm((q * q).sum(0))) / 24
    return torch.stack([e2, e3, e4])


def _squared_norm(values: Tensor) -> Tensor:
    return values.double().square().sum()
