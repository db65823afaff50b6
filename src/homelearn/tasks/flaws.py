"""Odd images, and labels that are probably wrong."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.index import Nearest
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices, UnitRows

NEIGHBOURS = 10
FEWEST_A_CLASS = 3
RIDGE = 1.0
RIDGE_A_ROW = 1e-4
# The neighbours' votes weigh this much beside the regression.
VOTE_WEIGHT = 0.7


def oddness(rows: UnitRows, graph: Nearest) -> Tensor:
    """How far each row is from its neighbours, and from the usual length. A usual row has 1."""
    (lengths,) = rows.joined([rows.raw(b).norm(dim=1).clamp(min=1e-30)] for b in rows.blocks())
    distance = (1 - graph.similarities.clamp(min=-1)).mean(1).nan_to_num(1)
    unusual = (lengths / lengths.median()).log().abs()
    excess = (unusual - 4 * unusual.median()).clamp(0, 2)
    return distance / distance.median().clamp(min=1e-6) * (3 * excess).exp()


def suspect_labels(
    rows: UnitRows, names: Sequence[str | None], neighbours: Indices, margin: float = 0
) -> dict[int, str]:
    """The rows for which another class leads by over `margin`, with that class, the worst first."""
    labelled = np.flatnonzero([name is not None for name in names])
    classes, labels = number_classes(names[index] for index in labelled.tolist())
    if len(classes) < 2:
        return {}
    label_of = torch.full((len(names),), -1).index_copy(0, torch.from_numpy(labelled), labels)
    doubts, suggested = label_doubts(rows.subset(labelled), labels, label_of[neighbours[labelled]])
    doubted = doubts.argsort(descending=True, stable=True)[: int((doubts > margin).sum())]
    return {int(labelled[row]): classes[suggested[row]] for row in doubted.tolist()}


def label_doubts(rows: UnitRows, labels: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """For labelled rows: by how much another class leads their own, and which one.

    Each row is judged without its own label: by ridge regression, which leaves one out in closed
    form, and by `votes`, the (rows, neighbours) labels of its neighbours, with −1 for none.
    """
    sizes = labels.bincount()
    width = len(rows.centre) + 1
    weights = (sizes[sizes > 0].median() / sizes[labels]).sqrt().clamp(max=10)

    def inputs(block: slice) -> Tensor:
        return F.pad(rows[block], (0, 1), value=1)

    gram = (RIDGE + RIDGE_A_ROW * len(rows)) * torch.eye(width, dtype=torch.float64)
    sums = torch.zeros(len(sizes), width)
    for block in rows.blocks():
        x = inputs(block)
        weighted = weights[block, None] * x
        gram += linear(weighted.T, x.T)
        sums.index_add_(0, labels[block], weighted)
    inverse = torch.linalg.inv(gram).float()
    coefficients = sums @ inverse

    def judged(block: slice) -> tuple[Tensor, Tensor]:
        x = inputs(block)
        given = labels[block, None]
        leverage = weights[block, None] * (linear(x, inverse) * x).sum(1, keepdim=True)
        scores = linear(x, coefficients).scatter_add_(1, given, -leverage) / (1 - leverage)
        cast = (votes[block] >= 0) / torch.arange(2, votes.shape[1] + 2).sqrt()
        scores.scatter_add_(1, votes[block].clamp(min=0), VOTE_WEIGHT * F.normalize(cast, p=1))
        best, suggested = scores.scatter(1, given, -torch.inf).max(1)
        return best - scores.gather(1, given)[:, 0], suggested

    doubts, suggestions = rows.joined(map(judged, rows.blocks()))
    return doubts.masked_fill(sizes[labels] < FEWEST_A_CLASS, -torch.inf), suggestions
