"""How well each feature is predicted from the others, on rows that the predictors never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

HELD_OUT = 0.25
CURVED_TERMS = 6
MOST_FEATURES_FOR_ALL_PRODUCTS = 64


@dataclass(frozen=True)
class Predictability:
    linear: Tensor
    """R² of ridge regression, for each feature."""
    nonlinear: Tensor
    """R² with the best few curves of one feature, or products of two, added."""
    sources: list[list[int]]
    """The features in each one's strongest nonlinear term."""


def predictability(z: Tensor, triples: Sequence[Sequence[int]]) -> Predictability:
    """`z` is standardised and shuffled. Among many features, only `triples` suggest products."""
    count, features = z.shape
    split = count - max(1, int(HELD_OUT * count))
    residuals = _linear_residuals(z, split)

    groups = [range(features)] if features <= MOST_FEATURES_FOR_ALL_PRODUCTS else triples
    pairs = sorted({pair for group in groups for pair in combinations(group, 2)})
    left, right = torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T
    curves = [z.square(), z.abs(), (2 * z).sin(), (2 * z).cos()]
    terms = torch.cat([*curves, z[:, left] * z[:, right]], dim=1)
    terms = (terms - terms[:split].mean(0)) / (terms[:split].std(0) + 1e-3)
    singles = torch.arange(features).repeat(len(curves))
    made_of = torch.stack([torch.cat([singles, left]), torch.cat([singles, right])], dim=1)

    fit = (terms[:split].T @ residuals[:split]).abs()
    fit.scatter_(1, made_of, -1)
    chosen = fit.topk(min(CURVED_TERMS, len(curves) * (features - 1)), dim=0).indices.T
    inputs = terms.T[chosen]
    known = inputs[:, :, :split].double()
    gram = known @ known.mT + 1e-3 * split * torch.eye(chosen.shape[1])
    weights = torch.linalg.solve(gram, known @ residuals[:split].T[:, :, None].double())
    curved = residuals[split:] - (inputs[:, :, split:] * weights.float()).sum(1).T

    variance = z[split:].var(0, correction=0)

    def explained(errors: Tensor) -> Tensor:
        share = 1 - errors.square().mean(0) / variance.clamp(min=1e-12)
        return share.clamp(min=0).masked_fill(variance < 1e-12, 0)

    linear = explained(residuals[split:])
    sources = [sorted(set(each)) for each in made_of[chosen[:, 0]].tolist()]
    return Predictability(linear, torch.maximum(linear, explained(curved)), sources)


def _linear_residuals(z: Tensor, split: int) -> Tensor:
    """Every feature's ridge regression on the others at once, from the precision matrix."""
    centred = z - z[:split].mean(0)
    covariance = (centred[:split].T @ centred[:split] / split).double()
    covariance.diagonal().add_(max(1e-4, 0.1 * z.shape[1] / split))
    precision = torch.linalg.inv(covariance)
    residuals: Tensor = centred @ (precision / precision.diagonal()).float()
    return residuals
