"""The linear probe: logistic regression on frozen features.

scikit-learn's solver finds the same weights, but without a preconditioner it makes `eval` slower.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.unit_rows import ROWS_A_BLOCK, Features

# The prior's strength is fixed, so nothing is tuned on any split. It fades as labels grow.
PRIOR = 0.03
ITERATIONS = 100


@dataclass(frozen=True)
class Probe:
    mean: Tensor
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Features) -> Tensor:
        return (torch.as_tensor(features).float() - self.mean) @ self.weight + self.bias


class ProbeFitter:
    """Fits probes to subsets of one set of features, whose scale it learns without labels."""

    def __init__(self, features: Tensor) -> None:
        features = features.float()
        self._mean = features.mean(0)
        spread = features.std(0, correction=0)
        # A nearly dead feature must not be blown up to the scale of the others.
        self._scale = 1 / (spread + 0.1 * spread.mean() + 1e-12)

    def fit(self, features: Tensor, labels: Tensor, classes: int) -> Probe:
        x = (features.float() - self._mean).mul_(self._scale)
        count, width = x.shape
        penalty = PRIOR * width / count
        basis = _preconditioner(x, penalty)
        x = linear(x, basis.T)
        stiffness = basis.square().sum(0)[:, None]
        columns = x.T.contiguous()
        targets = F.one_hot(labels, classes).float()
        solution = torch.zeros(basis.shape[1] + 1, classes)
        weight = solution[:-1]
        bias = solution[-1]

        def loss_and_gradient() -> Tensor:
            log_odds = linear(x, weight.T, bias).log_softmax(1)
            error = (log_odds.exp() - targets) / count
            of_weight = linear(columns, error.T) + penalty * stiffness * weight
            solution.grad = torch.cat([of_weight, error.sum(0)[None]])
            return penalty / 2 * (stiffness * weight**2).sum() - (log_odds * targets).sum() / count

        solver = torch.optim.LBFGS(
            [solution],
            max_iter=ITERATIONS,
            history_size=10,
            line_search_fn="strong_wolfe",
            tolerance_grad=1e-4,
            tolerance_change=1e-6,
        )
        solver.step(loss_and_gradient)
        bias = bias.masked_fill(targets.sum(0) == 0, -torch.inf)
        return Probe(self._mean, self._scale[:, None] * (basis @ weight), bias)


def _preconditioner(x: Tensor, penalty: float) -> Tensor:
    """Orthogonal directions, scaled so that L-BFGS converges in a few dozen steps."""
    count, width = x.shape
    if count < width:
        variances, mixtures = torch.linalg.eigh(linear(x, x) / count)
        # Directions that the rows do not span are rounding noise, and are not needed.
        is_spanned = variances > 1e-5 * variances[-1]
        axes = F.normalize(linear(x.T, mixtures.T), dim=0) * is_spanned
    else:
        # In one piece, the product would make three copies of the rows.
        gram = sum(linear(block.T, block.T) for block in x.split(ROWS_A_BLOCK))
        variances, axes = torch.linalg.eigh(gram / count)
    basis: Tensor = axes * (0.1 * variances.clamp(min=0) + penalty).rsqrt()
    return basis
