"""Muon: momentum for weight matrices, with each update's singular values brought near 1.

The Muons of torch and timm orthogonalise every update anew, which would take a sixth of a small
encoder's step, and always in bfloat16, which a CPU without it does many times slower. The
directions that need lifting change slowly, so here one orthogonalising matrix serves several steps.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
# Keller Jordan's quintic, which lifts small singular values as fast as it can.
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 3
REFRESH_EVERY = 8
_TINY = 1e-30


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._move(weight, weight.grad, group["lr"], group["weight_decay"])

    def _move(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        """`gradient` is overwritten."""
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        age = state.get("age", -1) + 1
        state["age"] = age
        momentum = state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        # With inputs last, a channels-last convolution flattens without a copy.
        nesterov = gradient.lerp_(momentum, MOMENTUM).movedim(1, -1)
        matrix = nesterov.flatten(1)
        rounded = matrix.to(self._dtype)
        rows, columns = matrix.shape
        is_tall = rows > columns

        # The first gradients say little about those that follow.
        refreshes = age < REFRESH_EVERY or age % REFRESH_EVERY == 0
        if refreshes:
            state["orthogonaliser"] = orthogonaliser(rounded.T if is_tall else rounded)
        # Loading a checkpoint casts all state to the weights' type.
        q = state["orthogonaliser"].to(self._dtype)
        update = rounded @ q if is_tall else q @ rounded
        update = update.to(weight.dtype)
        if refreshes:
            state["length"] = _length(update) / _length(matrix)

        # Between refreshes, each update gets the length of the last fresh one.
        factor = state["length"] / _length(update)
        scale = max(1.0, rows / columns) ** 0.5
        weight.mul_(1 - rate * decay)
        weight.addcmul_(update.view(nesterov.shape).movedim(-1, 1), factor, value=-rate * scale)


def orthogonaliser(wide: Tensor) -> Tensor:
    """The symmetric Q for which Q·W/‖W‖ has singular values near 1, by Newton–Schulz steps.

    W is (M, N) with M ≤ N, Q is (M, M), and the cost is O(M²·N). The steps are taken on W·Wᵀ,
    which is the smaller matrix. In bfloat16 that costs a few percent of the result; each further
    iteration would multiply the error by about 12.
    """
    gram = wide @ wide.T
    gram /= gram.diagonal().sum() + _TINY
    linear, cubic, quintic = QUINTIC
    product = None
    for remaining in reversed(range(ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        product = factor if product is None else factor @ product
        if remaining:
            gram = factor @ gram @ factor
    assert product is not None
    return product


def _length(matrix: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(matrix) + _TINY
    return length
