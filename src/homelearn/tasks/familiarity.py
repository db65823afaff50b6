"""Whether an image is like any labelled class: by its embedding's direction, and by its length."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.core.seeds import generator
from homelearn.tasks.index import nearest
from homelearn.tasks.propagation import Pool
from homelearn.tasks.unit_rows import sample_of

MOST_EXAMPLES = 4096
COMPANIONS = 128
# The shares of the classes' own images that are marked for their direction, by each limit.
MARKED_SHARES = (0.025, 0.01)
_EBB = 0.3
_FEWEST_FOR_COMPANIONS = 64
_NO_LIMIT = 2.0
_LABELS_A_RANK = 50
_MOST_RANK = 10
_DEVIATIONS = 3.2
_LEAST_MARGIN = 0.015
_CLASS_MARGIN = 0.1


class Familiarity(nn.Module):
    examples: Tensor
    companions: Tensor
    """Unlabelled images that the examples lead to. They fill the gaps between few labels."""
    farthest: Tensor
    """From the nearest example, and from the nearest of both kinds, as 1 less the cosine."""
    log_lengths: Tensor
    """(classes, 2): the least and the greatest."""

    def __init__(self, examples: int, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("examples", torch.zeros(examples, width))
        self.register_buffer("companions", torch.zeros(COMPANIONS, width))
        self.register_buffer("farthest", torch.ones(2))
        self.register_buffer("log_lengths", torch.zeros(classes, 2))

    def forward(self, rows: Tensor, guesses: Tensor) -> Tensor:
        """1 or more for a familiar row, and less the stranger it is."""
        length = _log_lengths(rows)
        least, greatest = self.log_lengths[guesses].unbind(1)
        labelled, other = (linear(rows, own).amax(1) for own in (self.examples, self.companions))
        closest = torch.stack([labelled, labelled.maximum(other)], 1) / length.exp()[:, None]
        excess = torch.maximum(least - length, length - greatest)
        by_direction = (self.farthest / (1 - closest).clamp(min=1e-6)).amin(1)
        return torch.minimum(by_direction, (-excess).exp())


def fit_familiarity(
    rows: Tensor, labels: Tensor, groups: Tensor, pool: Pool, nodes: Tensor
) -> Familiarity:
    """`nodes` are the places in the pool that are nearest to the labelled rows."""
    kept = sample_of(len(rows), MOST_EXAMPLES)
    classes = int(labels.max()) + 1
    fitted = Familiarity(len(kept), rows.shape[1], classes)
    fitted.examples = F.normalize(rows[kept])
    around = F.normalize(pool.rows[_reached(pool.neighbours, nodes)])
    limits = [_limit_for_examples(fitted.examples, groups[kept], classes, around), _NO_LIMIT]
    if len(around) >= _FEWEST_FOR_COMPANIONS:
        order = generator(0, "companions").permutation(len(around))
        drawn, others = np.split(order, [min(COMPANIONS, len(around) // 2)])
        fitted.companions = around[np.resize(drawn, COMPANIONS)]
        closest = nearest(around[others], fitted.companions, 1)[0][:, 0]
        limits[1] = _limit(1 - closest, MARKED_SHARES[1])
    fitted.farthest = torch.tensor(limits).clamp(min=1e-5)

    lengths = _log_lengths(rows)
    middle = lengths.median()
    spread = 1.4826 * (lengths - middle).abs().median() * (1 + 4 / len(rows))
    margin = (_DEVIATIONS * spread).clamp(min=_LEAST_MARGIN)
    for side, sign in enumerate((-1, 1)):
        # A rare class may itself be unusual, and then gets room of its own.
        own = [
            (sign * (lengths[labels == label] - middle)).quantile(0.75) for label in range(classes)
        ]
        beyond = torch.stack(own)
        room = torch.where(beyond > margin, 1.5 * beyond + _CLASS_MARGIN, margin)
        fitted.log_lengths[:, side] = middle + sign * (room if len(rows) > 2 else torch.inf)
    return fitted


def _limit_for_examples(examples: Tensor, groups: Tensor, classes: int, around: Tensor) -> float:
    """Chosen labels lie farther apart than other images do from them, and so give a loose limit.

    The images `around` them give a tight one, which holds unless they are strangers too.
    """
    # Among many labels the nearest is often of the same sitting, which next week's images are not.
    # So the limit comes from a farther one, as if the labels were few.
    rank = min(_MOST_RANK, max(1, len(examples) // max(_LABELS_A_RANK, 5 * classes)))
    among = linear(examples, examples).masked_fill(groups[:, None] == groups, -torch.inf)
    similarities = [among, linear(around, examples)] if len(around) else [among]
    distances = (1 - own.topk(rank).values[:, -1] for own in similarities)
    return min(_limit(own[own.isfinite()], MARKED_SHARES[0]) for own in distances)


def _reached(neighbours: Tensor, nodes: Tensor) -> Tensor:
    """From neighbour to neighbour, until the new ones ebb. Going on would leak into other kinds."""
    is_reached = torch.zeros(len(neighbours), dtype=torch.bool).index_fill(0, nodes, True)
    rings = [nodes[:0]]
    while True:
        ring = neighbours[is_reached].unique()
        rings.append(ring := ring[~is_reached[ring]])
        is_reached[ring] = True
        if len(ring) <= _EBB * max(map(len, rings)):
            return torch.cat(rings)


def _limit(distances: Tensor, share: float) -> float:
    """That which a new distance exceeds with a chance of about `share`."""
    if len(distances) < 3:
        return _NO_LIMIT
    if (beyond := int(share * (len(distances) + 1))) > 2:
        return float(distances.topk(beyond).values[-1])
    # Among so few, the largest may be a stranger's. Tukey's fence does not depend on it.
    low, high = distances.clamp(min=0).sqrt().quantile(torch.tensor([0.25, 0.75]))
    return float(high + (1 + 8 / len(distances)) * (high - low)) ** 2


def _log_lengths(rows: Tensor) -> Tensor:
    lengths: Tensor = rows.norm(dim=1)
    return lengths.clamp(min=1e-15).log()
