"""The images most worth labelling: the most typical of each region that has no label yet."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.clusters import k_means
from homelearn.tasks.index import nearest
from homelearn.tasks.unit_rows import Indices, UnitRows, directions, principal_axes, sample_of

COMPONENTS = 256
MOST_CONSIDERED = 16_000
# Regions are this many times as many as the new labels, at most, however many labels there are.
MOST_REGIONS_A_LABEL = 6
_TRIES = 6


def choose(
    rows: UnitRows,
    candidates: Indices,
    count: int,
    labelled: Tensor,
    classifier: Classifier | None,
    are_new: Callable[[Indices], Indices],
) -> Indices:
    """Up to `count` of the candidates, those that stand for the most images first.

    `labelled` are the rows that have labels, and `classifier` was fitted to them. `are_new` gives
    those of some places that copy neither a labelled image nor an earlier one.
    """
    candidates = candidates[sample_of(len(candidates), max(MOST_CONSIDERED, 2 * count))]
    raw = rows.raw(candidates)
    units = directions(raw, rows.centre)
    axes = principal_axes(units, COMPONENTS)
    units, weights = units @ axes, torch.ones(len(units))
    if classifier and len(classifier.classes) > 1:
        # Where the classifier doubts, regions become finer, and come first.
        best = classifier.probabilities(raw).topk(2).values
        weights = 0.1 + ((best[:, 1] - best[:, 0]).argsort().argsort() / len(best)) ** 2

    regions = min(len(units), count + min(len(labelled), (MOST_REGIONS_A_LABEL - 1) * count))
    centres, region = k_means(
        units, regions, max(1, min(3, 10**6 // (regions * len(units)))), weights
    )
    need = torch.zeros(regions).index_add_(0, region, weights)
    if len(labelled):
        homes = nearest(directions(labelled, rows.centre) @ axes, F.normalize(centres), 1)[1]
        need /= 1 + 1000 * homes[:, 0].bincount(minlength=regions)

    # Each region's most typical image, the neediest first; then each one's second, and so on.
    order = (units * centres[region]).sum(1).argsort(descending=True, stable=True)
    order = order[region[order].argsort(stable=True)]
    rank = torch.arange(len(order)) - torch.searchsorted(region[order], region[order])
    queue = candidates[order[np.lexsort((-need[region[order]].numpy(), rank.numpy()))].numpy()]
    chosen: Indices = queue[:0]
    for attempt in range(_TRIES):
        if attempt == 2:
            # Typical images keep being copies, so they are of one large group.
            queue = generator(0, "selection").permutation(queue)
        more = (count - len(chosen)) * 4**attempt
        chosen = are_new(np.concatenate([chosen, queue[:more]]))[:count]
        queue = queue[more:]
        if len(chosen) == count or not len(queue):
            break
    return chosen
