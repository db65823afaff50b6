"""What all losses share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from homelearn.moments.inputs import check_views, full_precision, widen


class Terms(NamedTuple):
    """A loss, and its parts for logging: detached, and before their weights."""

    loss: Tensor
    parts: dict[str, Tensor]


class Loss(nn.Module):
    """A loss of two or more (N, D) views. It holds no state, and computes in float32 or better."""

    def forward(self, *views: Tensor, **context: Any) -> Tensor:
        return self.terms(*views, **context).loss

    def terms(self, *views: Tensor, **context: Any) -> Terms:
        """The loss together with its separate terms."""
        check_views(views, at_least=2)
        with full_precision(views[0]):
            loss, parts = self._compute([widen(view) for view in views], **context)
        return Terms(loss, {name: part.detach() for name, part in parts.items()})

    _compute: Callable[..., tuple[Tensor, Mapping[str, Tensor]]]


def mean_of(values: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(values)).mean(0)


def mean_over_pairs(views: Sequence[Tensor], term: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    return mean_of([term(a, b) for a, b in combinations(views, 2)])


def invariance(standardised: Sequence[Tensor]) -> Tensor:
    """The mean over pairs of (N, D) views and over features of (1 − correlation)², in O(N·D)."""

    def of_pair(a: Tensor, b: Tensor) -> Tensor:
        # The backward pass of `mean` would divide all N×D numbers.
        correlations = (a * b).sum(0) / len(a)
        return (1 - correlations).square().mean()

    return mean_over_pairs(standardised, of_pair)


def positive(name: str, value: float) -> float:
    if not 0 < value < float("inf"):
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    return float(value)
