"""Seeded, stratified folds that never divide a group."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.tasks.unit_rows import Indices

FOLDS = 5
ENOUGH_SCORED = 1000


def held_out_rounds(labels: Tensor, groups: Indices) -> list[Tensor]:
    """The rows of each fold in turn, until enough are scored. None if there is only one group."""
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups))
    numbers, sizes = folds.unique(return_counts=True)
    scored_before = sizes.cumsum(0) - sizes
    rounds = [folds == number for number in numbers[scored_before < ENOUGH_SCORED]]
    return rounds if len(numbers) > 1 else []


def assign_folds(labels: Indices, groups: Indices) -> Indices:
    """Each group goes to the fold that has least of its classes, the largest groups first.

    Fold 0 is held out first, so it gets a class's second group, and never its only one.
    """
    rows_by_group = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        rows_by_group[group].append(row)
    members = list(rows_by_group.values())
    shuffled = [members[index] for index in generator(0, "folds").permutation(len(members))]

    preference = np.array([1, 0, *range(2, FOLDS)])
    share = 1 / np.maximum(np.bincount(labels), 1)
    filled = np.zeros((FOLDS, len(share)))
    folds = np.empty(len(labels), dtype=np.int64)
    for rows in sorted(shuffled, key=len, reverse=True):
        classes = labels[rows]
        fold = preference[filled[preference[:, None], classes].sum(1).argmin()]
        folds[rows] = fold
        np.add.at(filled[fold], classes, share[classes])
    return folds
