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
WARMUP_STEPS = 20
WEIGHT_DECAY = 0.05
FINAL_INVERSE_TEMPERATURE = 4
# Among few rows, a far neighbour would often be of another kind.
FEWEST_ROWS_A_NEIGHBOUR = 25

Layers = tuple[list[NDArray[Any]], list[NDArray[Any]], float]
"""Weights and biases for rows in their own units, and the last objective."""


def fit_to_neighbours(
    X: NDArray[Any],
    bits: int,
    hidden_units: int,
    n_neighbors: int,
    dependence: Callable[[Tensor], Tensor],
) -> Layers:
    """Minimises 1 − a·b for neighbours' soft bits, plus their `dependence`. Bits are balanced."""
    rows = torch.from_numpy(np.array(X[sample_of(len(X), MOST_ROWS)], np.float32))
    mean = rows.mean(0)
    n_neighbors = max(1, min(n_neighbors, len(rows) // FEWEST_ROWS_A_NEIGHBOUR))
    _, neighbours = nearest_others(F.normalize(rows - mean), n_neighbors)
    axes = principal_axes(rows, COMPONENTS)
    spread = ((rows - mean) @ axes).std()
    axes = axes / spread.clamp(min=1e-30)
    inputs = (rows - mean) @ axes

    network = _network(inputs.shape[1], hidden_units, bits).float()
    objective = _train(network, inputs, neighbours, dependence)

    with torch.no_grad():
        layers = [layer for layer in network if isinstance(layer, nn.Linear)]
        weights = [layer.weight.T for layer in layers]
        biases = [layer.bias.data for layer in layers]
        # The last layer absorbs the batch norm, and cuts each bit at its median. The code is a
        # sigmoid where training had a tanh, and (1 + tanh x)/2 = sigmoid(2x).
        logits = network(inputs)
        scale = 2 * FINAL_INVERSE_TEMPERATURE / logits.std(0).clamp(min=1e-12)
        weights[-1] = weights[-1] * scale
        biases[-1] = (biases[-1] - logits.quantile(0.5, 0)) * scale
        # The first layer absorbs the centring and the projection.
        weights[0] = axes @ weights[0]
        biases[0] = biases[0] - mean @ weights[0]
        return (
            [weight.double().numpy() for weight in weights],
            [bias.double().numpy() for bias in biases],
            objective,
        )


def _network(inputs: int, hidden_units: int, bits: int) -> nn.Sequential:
    if not hidden_units:
        return nn.Sequential(nn.Linear(inputs, bits))
    return nn.Sequential(nn.Linear(inputs, hidden_units), nn.Tanh(), nn.Linear(hidden_units, bits))


def _train(
    network: nn.Module, inputs: Tensor, neighbours: Tensor, dependence: Callable[[Tensor], Tensor]
) -> float:
    """On (N, D) `inputs` and the (N, K) indices of their neighbours. Gives the last objective."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step in range(STEPS):
        warmup = (step + 1) / WARMUP_STEPS
        decay = 2 - 2 * step / STEPS
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, warmup, decay)
        inverse_temperature = 1 + (FINAL_INVERSE_TEMPERATURE - 1) * step / STEPS

        anchors = torch.randperm(len(inputs))[:BATCH_SIZE]
        columns = torch.randint(neighbours.shape[1], anchors.shape)
        positives = neighbours[anchors, columns]
        logits = network(inputs[torch.cat([anchors, positives])])
        logits = F.batch_norm(logits, None, None, training=True)
        a, b = (logits * inverse_temperature).tanh().chunk(2)
        objective = 1 - (a * b).mean() + dependence(a)
        optimiser.zero_grad()
        objective.backward()
        optimiser.step()
    return float(objective.detach())
