"""The images most worth labelling: the most typical of each region that has no label yet.

The method is TypiClust (Hacohen et al., 2022), with a region's centre as the measure of typical.
"""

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
    without_copies: Callable[[Indices], Indices],
) -> Indices:
    """Up to `count` candidates, those that stand for most first. `classifier` is `labelled`'s."""
    candidates = candidates[sample_of(len(candidates), max(MOST_CONSIDERED, 2 * count))]
    raw = rows.raw(candidates)
    units = directions(raw, rows.centre)
    axes = principal_axes(units, COMPONENTS)
    units = units @ axes
    weights = torch.ones(len(units))
    if classifier and len(classifier.classes) > 1:
        # Where the classifier's margin is small, regions become finer, and come first.
        first_head = classifier.logits(raw)[:, : len(classifier.classes)]
        best, second = first_head.softmax(1).topk(2).values.T
        weights = 0.1 + ((second - best).argsort().argsort() / len(units)) ** 2

    regions = min(len(units), count + len(labelled), MOST_REGIONS_A_LABEL * count)
    restarts = max(1, min(3, 10**6 // (regions * len(units))))
    centres, region = k_means(units, regions, restarts, weights)
    need = torch.zeros(regions).index_add_(0, region, weights)
    if len(labelled):
        homes = nearest(directions(labelled, rows.centre) @ axes, F.normalize(centres), 1).indices
        need /= 1 + 1000 * homes[:, 0].bincount(minlength=regions)

    # Each region's most typical image, the neediest first; then each one's second, and so on.
    order = (units * centres[region]).sum(1).argsort(descending=True, stable=True)
    order = order[region[order].argsort(stable=True)]
    rank = torch.arange(len(order)) - torch.searchsorted(region[order], region[order])
    order = order[np.lexsort((-need[region[order]].numpy(), rank.numpy()))]
    queue = candidates[order.numpy()]
    chosen: Indices = queue[:0]
    for attempt in range(_TRIES):
        if attempt == 2:
            # Typical images keep being copies, so they are of one large group.
            queue = generator(0, "selection").permutation(queue)
        tried, queue = np.split(queue, [(count - len(chosen)) * 4**attempt])
        chosen = without_copies(np.concatenate([chosen, tried]))[:count]
        if len(chosen) == count or not len(queue):
            break
    return chosen
