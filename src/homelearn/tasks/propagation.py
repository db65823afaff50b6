"""What unlabelled images add to a classifier: labels spread among them, neighbour to neighbour."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.index import nearest, nearest_others
from homelearn.tasks.unit_rows import UnitRows

# The graph costs their square, and is built again after each label on the page.
MOST_NODES = 4096
NEIGHBOURS = 10
# Zhou et al.'s α. After this many steps, under 4% of the sum is missing.
DAMPING = 0.8
STEPS = 15
# About a quarter of a feature's variance, in the default's rows at unit length.
RIDGE = 3e-4
# Of its widest. A thinner frontier has covered its kinds, and would leak into others.
LEAST_FRONTIER = 0.3


class Pool:
    """A sample of all the images, labelled or not, with its graph of nearest neighbours."""

    def __init__(self, rows: Tensor, labelled: int) -> None:
        """The first `labelled` rows have labels."""
        units = UnitRows(rows)
        self.rows = rows
        self.labelled = labelled
        self.centre = units.centre
        self.units = units[:]
        self._neighbours = nearest_others(self.units, NEIGHBOURS).indices
        self._covariance = linear(self.units.T, self.units.T) / len(rows)
        self._inverse = self.inverse_covariance(RIDGE) / len(rows)
        self._graphs: dict[int, csr_array] = {}

    def inverse_covariance(self, ridge: float) -> Tensor:
        identity = torch.eye(len(self._covariance))
        return torch.cholesky_inverse(torch.linalg.cholesky(self._covariance + ridge * identity))

    def nodes_of(self, units: Tensor) -> Tensor:
        return nearest(units, self.units, 1).indices[:, 0]

    def around(self, nodes: Tensor) -> Tensor:
        """The other nodes that a breadth-first search finds, until its frontier dwindles."""
        is_reached = torch.zeros(len(self.rows), dtype=torch.bool).index_fill(0, nodes, True)
        sizes: list[int] = []
        while not sizes or sizes[-1] > LEAST_FRONTIER * max(sizes):
            neighbours = self._neighbours[is_reached].unique()
            sizes.append(int((~is_reached[neighbours]).sum()))
            is_reached[neighbours] = True
        return is_reached.index_fill(0, nodes, False).nonzero()[:, 0]

    def spread(self, nodes: Tensor, targets: Tensor) -> Tensor:
        """(pool, classes) shares, by label spreading (Zhou et al., 2004): Σₜ (αS)ᵗ·Y.

        S is the symmetrically normalised graph, and Y has the one-hot `targets` at `nodes`.
        """
        size = len(self.rows)
        labels_a_class = targets.sum(0)
        # Among few images a class, the tenth nearest would often be of another.
        count = max(1, size // (4 * int(labels_a_class.count_nonzero())))
        graph = self._graph(min(count, NEIGHBOURS))
        # A class with many labels would flood the graph, and one with few may truly be rare.
        damped = targets / labels_a_class.clamp(min=1).sqrt()
        seeds = torch.zeros(size, len(labels_a_class)).index_add(0, nodes, damped).numpy()
        shares = seeds
        for _ in range(STEPS):
            shares = graph @ shares + seeds
        clamped = torch.from_numpy(shares).float().index_copy(0, nodes, targets)
        return F.normalize(clamped, p=1, eps=1e-20)

    def regress(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Ridge regression on (pool, classes) targets: (D, classes) weights, and the bias."""
        return self._inverse @ (self.units.T @ targets), targets.mean(0)

    def _graph(self, count: int) -> csr_array:
        """αS, with edges to each node's `count` nearest."""
        if count not in self._graphs:
            size = len(self.rows)
            neighbours = self._neighbours[:, :count].numpy()
            edges = (np.arange(size).repeat(neighbours.shape[1]), neighbours.flatten())
            graph = csr_array((np.ones(neighbours.size, np.float32), edges), (size, size))
            graph = graph + graph.T
            scale = graph.sum(1).clip(min=1) ** -0.5
            self._graphs[count] = (DAMPING * graph * scale * scale[:, None]).tocsr()
        return self._graphs[count]
