"""The HOME loss: invariance, plus mixed moments driven to zero."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Literal, get_args

import torch
from torch import Tensor

from homelearn.losses.base import Loss, invariance, mean_of, positive
from homelearn.moments.all_orders import all_orders_energy
from homelearn.moments.cross import cross_energy
from homelearn.moments.energy import block_energy, weigh, weighted_energy
from homelearn.moments.inputs import check_order, check_repeated_order, standardise

Moments = Literal["self-all", "self-one", "cross"]

DEFAULT_WEIGHTS = {2: 40.0, 3: 2.0}
DEFAULT_HIGHER_WEIGHT = 1.0
DEFAULT_ALL_ORDERS_WEIGHT = 5.0


class HOMELoss(Loss):
    """invariance + Σ_K weight_K·R_K, for two or more (N, D) views, in O(K·N²·D).

    R_K is `homelearn.moments.moment_energy`. The paper's setting is `HOMELoss(weight=1.0)`.

    Args:
        orders: Integers in 2..D, or "all".
        weight: One number for every order, or one for each, as in `{2: 40.0, 3: 2.0}`. The
            default is 40 for order 2, 2 for order 3, 1 above, and 5 for "all". Default weights
            shrink in small batches, where they would reward a dead feature.
        moments: "self-all" constrains every view. "self-one" constrains one: drawn from torch's
            generator, unless the call gives `view=i`. "cross" takes each factor of a moment from
            another view; it has orders 2 and 3, and needs as many views as its highest order.
        unbiased: Leave out each sample's product with itself, and so the floor of 1/N.
        gamma: The damping of "all": order K weighs about gamma^K / K!.
        block_size: Estimate the self moments from random blocks of this many rows, at a cost
            linear in N. Without it they are exact.
        repeats: Also constrain the cumulants with repeated indices, such as E[z₁²z₂], which the
            paper leaves free. It is for self moments of orders 2 to 4.
        gather_distributed: Under DDP, take the batch of all processes.
    """

    def __init__(
        self,
        orders: Iterable[int] | Literal["all"] = (2, 3),
        weight: float | Mapping[int, float] | None = None,
        moments: Moments = "self-all",
        unbiased: bool = False,
        gamma: float = 2.0,
        block_size: int | None = None,
        repeats: bool = False,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed)
        if moments not in get_args(Moments):
            raise ValueError(f"moments must be one of {get_args(Moments)}, got {moments!r}.")
        self.moments = moments
        self.unbiased = unbiased
        self.block_size = block_size
        self.repeats = repeats
        self.gamma = positive("gamma", gamma)
        self.all_orders = isinstance(orders, str) and orders == "all"
        if self.all_orders:
            self.weights = _weights_of_all_orders(weight)
        else:
            self.weights = _weights_by_order(_listed_orders(orders), weight)
        self._shrinks = weight is None and not unbiased
        if moments == "cross" and (self.all_orders or max(self.weights) > 3):
            raise ValueError(f"Cross moments have orders 2 and 3 only, got {orders!r}.")
        if block_size is not None and (self.all_orders or moments == "cross" or block_size < 2):
            raise ValueError("block_size must be 2 or more, with self moments of listed orders.")
        if repeats and (self.all_orders or moments == "cross" or block_size is not None):
            raise ValueError("repeats is for exact self moments of orders 2 to 4.")
        if repeats:
            check_repeated_order(max(self.weights), unbiased)

    @property
    def fewest_features(self) -> int:
        return 2 if self.repeats else max(self.weights)

    def extra_repr(self) -> str:
        weights = f"all orders: {self.weights[2]}" if self.all_orders else self.weights
        return (
            f"{weights}, moments={self.moments!r}, unbiased={self.unbiased}, repeats={self.repeats}"
        )

    def weights_at(self, batch_size: int) -> dict[int, float]:
        """The weight of each order in a batch of this size. That of "all" stands under order 2."""
        if not self._shrinks:
            return self.weights
        # Independent features have R_K ≈ 1/(N−1), so killing one saves Σ K·weight_K/(N−1) of
        # what it costs in invariance. That share is held to a half.
        if self.all_orders:
            saving = self.weights[2] * self.gamma * math.expm1(self.gamma)
        else:
            saving = sum([order * weight for order, weight in self.weights.items()])
        scale = min(1.0, (batch_size - 1) / (2 * saving))
        return {order: scale * weight for order, weight in self.weights.items()}

    def _compute(
        self, views: Sequence[Tensor], view: int | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        count, features = views[0].shape
        check_order(self.fewest_features, features)
        weights = self.weights_at(count)
        views = [standardise(z) for z in views]
        constrained = self._constrained(views, view)
        if self.moments == "cross":
            results = [self._cross(constrained, weights)]
        else:
            results = [self._self(z, weights) for z in constrained]
        penalty = mean_of([total for total, _ in results])
        energies = mean_of([energy for _, energy in results])
        names = ["all_orders"] if self.all_orders else [f"order_{order}" for order in weights]
        parts = {"invariance": invariance(views)}
        parts.update(zip(names, energies.unbind(), strict=True))
        return parts["invariance"] + penalty, parts

    def _constrained(self, views: Sequence[Tensor], view: int | None) -> Sequence[Tensor]:
        if self.moments != "self-one":
            if view is not None:
                raise ValueError(f"view= belongs to moments='self-one', not to {self.moments!r}.")
            return views
        if view is None:
            if torch.compiler.is_compiling():
                return [_draw_on_device(views)]
            view = int(torch.randint(len(views), (), device="cpu"))
        if not 0 <= view < len(views):
            raise ValueError(f"view must be in 0..{len(views) - 1}, got {view}.")
        return [views[view]]

    def _self(self, z: Tensor, weights: Mapping[int, float]) -> tuple[Tensor, Tensor]:
        if self.all_orders:
            energy = all_orders_energy(z, self.gamma, self.unbiased)
            return weights[2] * energy, energy[None]
        if self.block_size is not None and len(z) >= 2 * self.block_size:
            return block_energy(z, weights, self.unbiased, self.block_size)
        return weighted_energy(z, weights, self.unbiased, self.repeats)

    def _cross(
        self, views: Sequence[Tensor], weights: Mapping[int, float]
    ) -> tuple[Tensor, Tensor]:
        if len(views) < max(weights):
            raise ValueError(f"Cross moments of order 3 need at least 3 views, got {len(views)}.")
        by_order = []
        for order in weights:
            groups = combinations(views, order)
            by_order.append(mean_of([cross_energy(group, self.unbiased) for group in groups]))
        energies = torch.stack(by_order)
        return weigh(energies, weights), energies


def _draw_on_device(views: Sequence[Tensor]) -> Tensor:
    """A random one of `views`. Reading the drawn number would break a compiled graph."""
    drawn = torch.randint(len(views), (), device=views[0].device)
    chosen = views[0]
    for index in range(1, len(views)):
        chosen = torch.where(drawn == index, views[index], chosen)
    return chosen


def _listed_orders(orders: Iterable[int] | str) -> list[int]:
    if isinstance(orders, str) or not isinstance(orders, Iterable):
        raise ValueError(f"orders must be 'all' or integers such as (2, 3), got {orders!r}.")
    listed = sorted(check_order(order) for order in orders)
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"orders must name at least one order, and each only once, got {listed}.")
    return listed


def _weights_of_all_orders(weight: float | Mapping[int, float] | None) -> dict[int, float]:
    """Its one weight stands under order 2, the lowest that it holds."""
    if isinstance(weight, Mapping):
        raise ValueError("orders='all' takes one weight; gamma sets the share of each order.")
    if weight is None:
        weight = DEFAULT_ALL_ORDERS_WEIGHT
    return _weights_by_order([2], weight)


def _weights_by_order(
    listed: list[int], weight: float | Mapping[int, float] | None
) -> dict[int, float]:
    if weight is None:
        weight = {order: DEFAULT_WEIGHTS.get(order, DEFAULT_HIGHER_WEIGHT) for order in listed}
    elif not isinstance(weight, Mapping):
        weight = dict.fromkeys(listed, weight)
    if set(weight) != set(listed):
        raise ValueError(f"weight has orders {list(weight)}, but orders is {listed}.")
    if not all(0 <= value < math.inf for value in weight.values()):
        raise ValueError(f"Each weight must be finite and not negative, got {dict(weight)}.")
    return {order: float(weight[order]) for order in listed}
