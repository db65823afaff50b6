"""A factorial code from the product of moments of all orders, with no adversary."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from homelearn.estimators.base import Batch, CodeEstimator, CodeNetworks, Table
from homelearn.moments.energy import weighted_energy
from homelearn.moments.inputs import standardise

# The weight that pushes spare units to 0 or 1, where nothing else would.
BINARY_WEIGHT = 0.1
# In longer codes equal rows are too rare to learn from, so the products are damped.
UNDAMPED_BITS = 6
# The kernel forms all 2^units subsets of a group, so the groups are small.
_UNITS_A_GROUP = 4


class FactorialCode(CodeEstimator):
    """Learns a binary, invertible code whose bits are independent, by minimising HOME's moments.

    With s = 2y − 1, let k(s)_nm = Π_d (1 + s_nd·s_md). For binary codes it is 2^D where two codes
    are equal, and 0 elsewhere. The objective is the mean of k(s) over pairs of different inputs,
    plus the mean of k(s − mean s) over all pairs, which is 1 exactly when the bits are
    independent. Its logarithm is minimised, and above 6 bits each factor is damped, to
    1 + (6/D)·s_nd·s_md. A step costs O(batch_size²·n_components), whatever the number of rows.

    Args:
        n_components: Bits in the code.
        hidden_units: Width of a tanh layer before the code units; 0 for none.
        n_neighbors: With 1 or more, that many nearest rows by cosine learn to share a row's
            bits, and the code need not be invertible. It then has a schedule of its own, and
            takes only `hidden_units`, `orders` and `dependence_weight`.
        orders: Of the moments that are driven to zero, with `n_neighbors`.
        dependence_weight: Of each order's energy, against the neighbours' agreement.
        n_init: Restarts, which run side by side. The one with the best objective is kept.
            "auto" takes up to 128, and fewer for larger problems.
        max_iter: Steps of Adam.
        batch_size: Rows a step. Equal rows count once.
        learning_rate: Adam's rate.
        init_scale: The spread of the code units' first logits.
        random_state: A seed, a RandomState or None.

    Attributes:
        coefs_, intercepts_: The layers, for inputs in their own units.
        objective_: That of the kept restart.
        binariness_: The share of outputs within 0.05 of 0 or 1.
        invertibility_: The share of the rows' entropy that the rounded code keeps.
        total_correlation_: Of the rounded code, in bits.
    """

    _most_restarts = 128

    def __init__(
        self,
        n_components: int = 2,
        *,
        hidden_units: int = 0,
        n_neighbors: int = 0,
        orders: tuple[int, ...] = (2, 3),
        dependence_weight: float = 0.3,
        n_init: int | str = "auto",
        max_iter: int = 800,
        batch_size: int = 128,
        learning_rate: float = 0.2,
        init_scale: float = 0.6,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.hidden_units = hidden_units
        self.n_neighbors = n_neighbors
        self.orders = orders
        self.dependence_weight = dependence_weight
        self.n_init = n_init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.init_scale = init_scale
        self.random_state = random_state

    def _train(self, networks: CodeNetworks, table: Table, judged: Batch) -> Tensor:
        optimiser = torch.optim.Adam(
            networks.parameters(), self.learning_rate, betas=(0.9, 0.99), fused=True
        )
        damping = min(1.0, UNDAMPED_BITS / self.n_components)
        has_minibatches = table.distinct > self.batch_size
        for step, batch in enumerate(islice(table.batches(self.batch_size), self.max_iter)):
            if has_minibatches:
                decay = min(1, 2 - 2 * step / self.max_iter)
                optimiser.param_groups[0]["lr"] = self.learning_rate * decay
            optimiser.zero_grad()
            objective(networks(batch.rows), batch, damping).sum().backward()
            optimiser.step()
        with torch.no_grad():
            restarts = networks(judged.rows)
            return torch.cat([objective(logits[None], judged, damping) for logits in restarts])

    def _dependence(self, signs: Tensor) -> Tensor:
        bits = self.n_components
        weight = self.dependence_weight * bits / 4
        weights = {order: weight for order in self.orders if order <= bits}
        if not weights:
            return signs.new_zeros(())
        total, _ = weighted_energy(standardise(signs), weights, unbiased=True)
        return total


def objective(logits: Tensor, batch: Batch, damping: float = 1.0) -> Tensor:
    """Each copy's objective, as `FactorialCode` defines it, for (copies, N, units) logits.

    It costs O(copies·N²·units).
    """
    signs = (logits / 2).tanh()
    pairs = batch.shares[:, None] * batch.shares
    different = pairs * (1 - torch.eye(len(pairs)))
    centred = signs - (batch.shares @ signs)[:, None]
    collisions = (_kernel(signs, damping) * different).sum((1, 2))
    collisions = collisions / different.sum().clamp(min=1e-12)
    dependence = (_kernel(centred, damping) * pairs).sum((1, 2))
    softness = (1 - signs.square()).mean(2) @ batch.shares
    return (collisions + dependence).log() + BINARY_WEIGHT * softness


def _kernel(signs: Tensor, damping: float) -> Tensor:
    """Π_d (1 + damping·s_nd·s_md), from (copies, N, units) to (copies, N, N), a group at a time.

    The product over a group of units is the inner product of all their subsets' products.
    """
    result = None
    for group in (signs * damping**0.5).split(_UNITS_A_GROUP, dim=2):
        subsets = torch.ones_like(group[:, :, :1])
        for unit in group.split(1, dim=2):
            subsets = torch.cat([subsets, subsets * unit], dim=2)
        gram = subsets @ subsets.mT
        result = gram if result is None else result * gram
    assert result is not None
    return result
