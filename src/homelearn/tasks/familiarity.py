"""Whether an image is like any labelled class: by its embedding's direction, and by its length."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.products import products
from homelearn.tasks.index import nearest
from homelearn.tasks.propagation import Pool
from homelearn.tasks.unit_rows import sample_of

MOST_EXAMPLES = 4096
# The share of the classes' own images that are marked for their direction.
MARKED_SHARE = 0.03
_EBB = 0.3
_DEVIATIONS, _LEAST_MARGIN, _CLASS_MARGIN = 3.2, 0.015, 0.1


class Familiarity(nn.Module):
    examples: Tensor
    farthest: Tensor
    """From the nearest example, as 1 less the cosine."""
    log_lengths: Tensor
    """(classes, 2): the least and the greatest."""

    def __init__(self, examples: int, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("examples", torch.zeros(examples, width))
        self.register_buffer("farthest", torch.ones(()))
        self.register_buffer("log_lengths", torch.zeros(classes, 2))

    def forward(self, rows: Tensor, guesses: Tensor) -> Tensor:
        """1 or more for a familiar row, and less the stranger it is."""
        length, (least, greatest) = _log_lengths(rows), self.log_lengths[guesses].unbind(1)
        closest = products(rows, self.examples).amax(1) / length.exp()
        excess = torch.maximum(least - length, length - greatest)
        by_direction = self.farthest / (1 - closest).clamp(min=1e-6)
        return torch.minimum(by_direction, (-excess).exp())


def fit_familiarity(
    rows: Tensor, labels: Tensor, groups: Tensor, pool: Pool, nodes: Tensor
) -> Familiarity:
    """`nodes` are the places in the pool that are nearest to the labelled rows."""
    kept, classes = sample_of(len(rows), MOST_EXAMPLES), int(labels.max()) + 1
    fitted = Familiarity(len(kept), rows.shape[1], classes)
    fitted.examples, groups = F.normalize(rows[kept]), groups[kept]

    # Chosen labels lie farther apart than other images do from them, and so give a loose limit.
    # The images that they lead to give a tight one, which holds unless they are strangers too.
    similarity = products(fitted.examples, fitted.examples)
    apart = 1 - similarity.masked_fill(groups[:, None] == groups, -torch.inf).amax(1)
    limits = [_limit(apart[apart.isfinite()])]
    if len(around := _reached(pool.neighbours, nodes)):
        closest = nearest(F.normalize(pool.rows[around]), fitted.examples, 1)[0][:, 0]
        limits.append(_limit(1 - closest))
    fitted.farthest = torch.tensor(max(min(limits), 1e-5))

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


def _limit(distances: Tensor) -> float:
    """That which a new distance exceeds with a chance of about MARKED_SHARE."""
    if len(distances) < 3:
        return 2.0
    if (beyond := int(MARKED_SHARE * (len(distances) + 1))) > 2:
        return float(distances.topk(beyond).values[-1])
    # Among so few, the largest may be a stranger's. Tukey's fence does not depend on it.
    low, high = distances.clamp(min=0).sqrt().quantile(torch.tensor([0.25, 0.75]))
    return float(high + (1 + 8 / len(distances)) * (high - low)) ** 2


def _log_lengths(rows: Tensor) -> Tensor:
    lengths: Tensor = rows.norm(dim=1)
    return lengths.clamp(min=1e-15).log()
