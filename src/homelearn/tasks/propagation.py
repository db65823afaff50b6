"""What unlabelled images add to a classifier: labels spread among them, neighbour to neighbour."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.index import nearest, nearest_others

MOST_NODES = 4096
NEIGHBOURS = 10
SPREAD = 0.8
STEPS = 15
RIDGE = 3e-4


class Pool:
    """A sample of all the images, labelled or not. It is made once, whatever the labels become."""

    def __init__(self, rows: Tensor, units: Tensor) -> None:
        """The same images as the encoder gives them, and as `UnitRows` does."""
        self.rows = rows
        self.units = units
        self._similarities, self.neighbours = nearest_others(units, NEIGHBOURS)
        covariance = linear(units.T, units.T) / len(units) + RIDGE * torch.eye(units.shape[1])
        self._inverse = torch.linalg.inv(covariance) / len(units)

    def __len__(self) -> int:
        return len(self.units)

    def nodes_of(self, units: Tensor) -> Tensor:
        return nearest(units, self.units, 1)[1][:, 0]

    def spread(self, nodes: Tensor, targets: Tensor) -> Tensor:
        """(pool, classes) shares, from one-hot `targets` at `nodes` (Zhou et al., 2004)."""
        sizes = targets.sum(0)
        # Among few images a class, the tenth nearest would often be of another.
        count = max(1, min(self.neighbours.shape[1], len(self) // (4 * int((sizes > 0).sum()))))
        weights = (4 * (self._similarities[:, :count] - 1)).exp().flatten().numpy()
        edges = np.arange(len(self)).repeat(count), self.neighbours[:, :count].flatten().numpy()
        graph = csr_array((weights, edges), (len(self), len(self)))
        scale = ((graph := graph + graph.T).sum(1) ** -0.5).astype(np.float32)
        graph = (SPREAD * graph * scale * scale[:, None]).tocsr()
        empty = torch.zeros(len(self), len(sizes))
        shares = seeds = empty.index_add(0, nodes, targets / sizes.clamp(min=1).sqrt()).numpy()
        for _ in range(STEPS):
            shares = graph @ shares + seeds
        spread = torch.from_numpy(shares).float().index_copy(0, nodes, targets)
        return F.normalize(spread, p=1, eps=1e-20)

    def regress(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The (D, classes) weights and the bias that give about these targets for the pool."""
        return self._inverse @ (self.units.T @ targets), targets.mean(0)
