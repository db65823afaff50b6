"""Seeded, stratified folds that never divide a group."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.tasks.unit_rows import Indices

FOLDS = 5
ENOUGH_SCORED = 1000
MOST_FOLDS = 25


@dataclass(frozen=True)
class HeldOut:
    """The scores that rows got while they were held out."""

    indices: Indices
    scores: Tensor
    """(N, classes), with −inf for a class that had no label left."""
    truth: Tensor

    @property
    def testable(self) -> Tensor:
        return self.scores.gather(1, self.truth[:, None])[:, 0] > -torch.inf

    @property
    def predicted(self) -> Tensor:
        return self.scores.argmax(1).masked_fill(~self.testable, -1)

    @property
    def hits(self) -> Tensor:
        return self.predicted == self.truth


def held_out_rounds(labels: Tensor, groups: Indices) -> list[Tensor]:
    """The rows of each fold in turn, until enough are scored. None if there is only one group."""
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups))
    numbers, sizes = folds.unique(return_counts=True)
    scored_before = sizes.cumsum(0) - sizes
    rounds = [folds == number for number in numbers[scored_before < ENOUGH_SCORED]]
    return rounds if len(numbers) > 1 else []


def rounds_over_all(labels: Tensor, groups: Indices) -> list[Tensor]:
    """Each row is held out once, unless its group is −1. None if there is only one group.

    Where labels are few, each matters, so a round takes only about two of them away.
    """
    members = np.flatnonzero(groups >= 0)
    count = int(np.clip(2 * ENOUGH_SCORED // len(labels), FOLDS, MOST_FOLDS))
    folds = np.full(len(labels), -1)
    # Dealt in turn, class by class, the groups make folds that are even and stratified.
    _, firsts, group_of = np.unique(groups[members], return_index=True, return_inverse=True)
    turns = labels.numpy()[members[firsts]].argsort(kind="stable").argsort()
    folds[members] = turns[group_of] % count
    rounds = [torch.from_numpy(folds == number) for number in np.unique(folds[members])]
    return rounds if len(rounds) > 1 else []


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
