"""Seeded, stratified folds that never divide a group."""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.seeds import generator

FOLDS = 5
ENOUGH_SCORED = 1000


def held_out_rounds(labels: Tensor, groups: NDArray[np.int64]) -> list[Tensor]:
    """The rows of each fold in turn, until enough are scored. None if there is only one group."""
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups))
    rounds = list[Tensor]()
    for fold in folds.unique() if len(folds.unique()) > 1 else ():
        if sum(int(each.sum()) for each in rounds) < ENOUGH_SCORED:
            rounds.append(folds == fold)
    return rounds


def assign_folds(
    labels: NDArray[np.int64], groups: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """A fold in 0..4 for each row. The same rows always get the same folds.

    Each group goes to the fold that has least of its classes. Fold 0 is held out first, so it
    gets a class's second group, and never its only one.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for row, group in enumerate(range(len(labels)) if groups is None else groups.tolist()):
        members[group].append(row)
    units = list(members.values())
    shuffled = [units[index] for index in generator(0, "folds").permutation(len(units))]

    preference = np.array([1, 0, *range(2, FOLDS)])
    share = 1 / np.maximum(np.bincount(labels), 1)
    filled = np.zeros((FOLDS, len(share)))
    folds = np.empty(len(labels), dtype=np.int64)
    for rows in sorted(shuffled, key=len, reverse=True):
        own = labels[rows]
        fold = preference[filled[preference[:, None], own].sum(1).argmin()]
        folds[rows] = fold
        np.add.at(filled[fold], own, share[own])
    return folds
