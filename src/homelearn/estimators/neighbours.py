"""Codes that similar rows share: bits agree between neighbours, and do not depend on each other."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.tasks.index import nearest_others
from homelearn.tasks.unit_rows import principal_axes, sample_of

MOST_ROWS = 20_000
COMPONENTS = 128
STEPS = 400
BATCH_SIZE = 256
LEARNING_RATE = 6e-3
FINAL_SHARPNESS = 4

Layers = tuple[list[NDArray[Any]], list[NDArray[Any]], float]
"""Weights and biases for rows in their own units, and the last objective."""


def fit_to_neighbours(
    X: NDArray[Any], bits: int, hidden: int, count: int, dependence: Callable[[Tensor], Tensor]
) -> Layers:
    """Minimises 1 − a·b for neighbours' soft bits, plus their `dependence`. Bits are balanced."""
    rows = torch.from_numpy(np.array(X[sample_of(len(X), MOST_ROWS)], np.float32))
    mean = rows.mean(0)
    # Among few rows, a far neighbour would often be of another kind.
    neighbours = nearest_others(F.normalize(rows - mean), max(1, min(count, len(rows) // 25)))[1]
    axes = principal_axes(rows, COMPONENTS)
    axes = axes / ((rows - mean) @ axes).std().clamp(min=1e-30)
    inputs = (rows - mean) @ axes
    batch_size = min(BATCH_SIZE, len(rows))

    first = [nn.Linear(axes.shape[1], hidden), nn.Tanh()] if hidden else []
    network = nn.Sequential(*first, nn.Linear(hidden or axes.shape[1], bits)).float()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(
            1, (step + 1) / 20, 2 - 2 * step / STEPS
        )
        own = torch.randperm(len(rows))[:batch_size]
        other = neighbours[own, torch.randint(neighbours.shape[1], own.shape)]
        logits = F.batch_norm(network(inputs[torch.cat([own, other])]), None, None, training=True)
        a, b = (logits * (1 + (FINAL_SHARPNESS - 1) * step / STEPS)).tanh().chunk(2)
        objective = 1 - (a * b).mean() + dependence(a)
        optimiser.zero_grad()
        objective.backward()
        optimiser.step()

    with torch.no_grad():
        layers = [layer for layer in network if isinstance(layer, nn.Linear)]
        weights = [own.weight.T for own in layers]
        biases = [own.bias.data for own in layers]
        logits = network(inputs)
        scale = 2 * FINAL_SHARPNESS / logits.std(0).clamp(min=1e-12)
        weights[-1] = weights[-1] * scale
        biases[-1] = (biases[-1] - logits.quantile(0.5, 0)) * scale
        weights[0] = axes @ weights[0]
        biases[0] = biases[0] - mean @ weights[0]
        return (
            [w.double().numpy() for w in weights],
            [b.double().numpy() for b in biases],
            float(objective),
        )
