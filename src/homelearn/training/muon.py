"""Muon: momentum for weight matrices, with each update's singular values brought near 1.

The Muons of torch and timm always iterate in bfloat16, which a CPU without it in hardware
does many times slower, and torch's takes no convolutions.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
# Keller Jordan's quintic, which lifts small singular values as fast as it can.
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 3


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                # With inputs last, a channels-last convolution flattens without a copy.
                ahead = weight.grad.lerp(momentum, MOMENTUM).movedim(1, -1)
                update = orthogonalise(ahead.flatten(1), self._dtype)
                scale = max(1.0, update.shape[0] / update.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(ahead.shape).movedim(-1, 1), alpha=-group["lr"] * scale)


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    x: Tensor = (matrix / (torch.linalg.vector_norm(matrix) + 1e-12)).to(dtype)
    linear, cubic, quintic = QUINTIC
    for _ in range(ITERATIONS):
        gram = x.T @ x if tall else x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.addmm(x, *((x, polynomial) if tall else (polynomial, x)), beta=linear)
    return x
