"""How well each feature is predicted from the others, on rows that the predictors never saw."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

Names = Sequence[int | str]

HELD_OUT = 0.25
CURVED_TERMS = 6
MOST_FEATURES_FOR_ALL_PRODUCTS = 64
# A feature is named as curved if the nonlinear terms add more than this to its R².
CURVED_GAIN = 0.2
FEWEST_ROWS_FOR_CURVES = 200


def predictability(z: Tensor, names: Names, triples: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Each feature's R² by ridge regression, and with the best few curves or products added.

    `z` is (N, D), standardised and shuffled. Among many features, only `triples` suggest products.
    """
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
    sources = torch.stack([torch.cat([singles, left]), torch.cat([singles, right])], dim=1)

    relevance = (terms[:split].T @ residuals[:split]).abs()
    # No feature may be predicted by a term that is made from it.
    relevance.scatter_(1, sources, -1)
    term_count = min(CURVED_TERMS, len(curves) * (features - 1))
    chosen = relevance.topk(term_count, dim=0).indices.T
    inputs = terms.T[chosen]
    training = inputs[:, :, :split].double()
    gram = training @ training.mT + 1e-3 * split * torch.eye(term_count)
    weights = torch.linalg.solve(gram, training @ residuals[:split].T[:, :, None].double())
    predictions = (inputs[:, :, split:] * weights.float()).sum(1).T

    linear = _r_squared(z[split:], residuals[split:])
    nonlinear = torch.maximum(linear, _r_squared(z[split:], residuals[split:] - predictions))
    gain = nonlinear - linear
    curved = [
        {
            "feature": names[index],
            "from": [names[source] for source in sources[chosen[index, 0]].unique().tolist()],
            "linear": float(linear[index]),
            "nonlinear": float(nonlinear[index]),
        }
        for index in gain.argsort(descending=True).tolist()
        if gain[index] > CURVED_GAIN and count >= FEWEST_ROWS_FOR_CURVES
    ]
    scores = {"linear": linear.tolist(), "nonlinear": nonlinear.tolist()}
    return {"features": list(names), **scores, "curved": curved}


def _r_squared(targets: Tensor, errors: Tensor) -> Tensor:
    variance = targets.var(0, correction=0)
    share = 1 - errors.square().mean(0) / variance.clamp(min=1e-12)
    return share.clamp(min=0).masked_fill(variance < 1e-12, 0)


def _linear_residuals(z: Tensor, split: int) -> Tensor:
    """Of every feature's ridge regression on the others: Z·P/diag(P), for the precision P."""
    centred = z - z[:split].mean(0)
    covariance = (centred[:split].T @ centred[:split] / split).double()
    covariance.diagonal().add_(max(1e-4, 0.1 * z.shape[1] / split))
    precision: Tensor = torch.linalg.inv(covariance)
    return centred @ (precision / precision.diagonal()).float()
