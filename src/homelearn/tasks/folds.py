"""Seeded, stratified folds that never divide a group."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from homelearn.core.seeds import generator

FOLDS = 5


def assign_folds(
    labels: NDArray[np.int64], groups: Sequence[str | None] | None = None
) -> NDArray[np.int64]:
    """A fold in 0..4 for each row. The same rows always get the same folds.

    Each group goes to the fold that has least of its classes. Fold 0 is the one held out, so it
    gets a class's second group, and never its only one.
    """
    members: dict[object, list[int]] = defaultdict(list)
    for row in range(len(labels)):
        group = groups[row] if groups else None
        members[row if group is None else group].append(row)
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
