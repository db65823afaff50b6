"""The nearest-neighbour classifier: cosine similarity, votes weighted by exp(similarity / 0.1)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear

MOST_NEIGHBOURS = 200
TEMPERATURE = 0.1
_SIMILARITIES_AT_ONCE = 2**25


def neighbour_count(labels: Tensor) -> int:
    """Half the size of a typical class at most, so that a class can win its own neighbourhood."""
    sizes = labels.bincount()
    return max(1, min(MOST_NEIGHBOURS, int(sizes[sizes > 0].median()) // 2))


def knn_votes(bank: Tensor, labels: Tensor, queries: Tensor, classes: int) -> Tensor:
    """(queries, classes) log-votes. A class without a vote has −inf."""
    neighbours = neighbour_count(labels)
    votes = []
    with torch.autocast(bank.device.type, enabled=False):
        bank = F.normalize(bank.float())
        for some in queries.split(max(1, _SIMILARITIES_AT_ONCE // len(bank))):
            similarity, nearest = linear(F.normalize(some.float()), bank).topk(neighbours)
            weights = (similarity / TEMPERATURE).exp()
            tally = bank.new_zeros(len(some), classes)
            votes.append(tally.scatter_add_(1, labels[nearest], weights))
    return torch.cat(votes).log()


def hits(scores: Tensor, truth: Tensor, top: int = 1) -> Tensor:
    """1 for each row whose class is among the `top` scores. A score of −inf never counts."""
    best, classes = scores.topk(min(top, scores.shape[1]))
    return ((classes == truth[:, None]) & (best > -torch.inf)).any(1).float()
