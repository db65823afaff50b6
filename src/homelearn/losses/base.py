"""What all losses share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from homelearn.core.ranks import Ranks
from homelearn.moments.inputs import check_shapes, check_views, full_precision, widen


class Terms(NamedTuple):
    """A loss, and its parts for logging: detached, and before their weights."""

    loss: Tensor
    parts: dict[str, Tensor]


class Loss(nn.Module):
    """A loss of two or more (N, D) views. It holds no state, and computes in float32 or better.

    With `gather_distributed`, every process of torch's default group computes the loss of all
    their rows, and DDP's mean gradient is that of one process with the whole batch.
    """

    def __init__(self, gather_distributed: bool = False) -> None:
        super().__init__()
        self.gather_distributed = gather_distributed

    def forward(self, *views: Tensor, **context: Any) -> Tensor:
        return self.terms(*views, **context).loss

    def terms(self, *views: Tensor, **context: Any) -> Terms:
        """The loss together with its separate terms."""
        check_shapes(views, at_least=2)
        whole = self._whole_batch(views)
        check_views(whole)
        with full_precision(views[0]):
            loss, parts = self._compute(whole, **context)
        return Terms(loss, {name: part.detach() for name, part in parts.items()})

    def _whole_batch(self, views: Sequence[Tensor]) -> list[Tensor]:
        widened = [widen(view) for view in views]
        if not self.gather_distributed:
            return widened
        ranks = Ranks.joined()
        # The last batch of an epoch may differ between processes.
        shares = ranks.from_all(len(views[0]))
        return [ranks.gather(view, shares) for view in widened]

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
