"""The images of a collection that are most worth labelling next."""

from functools import partial

import numpy as np
import torch

from homelearn.collection.labels import Labels
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.copies import find_copies
from homelearn.tasks.index import nearest
from homelearn.tasks.selection import choose
from homelearn.tasks.unit_rows import Indices, directions, sample_of

# Whether two images are copies is judged against others that are merely alike.
_BYSTANDERS = 200
_NEAREST_LABELLED = 3


def worth_labelling(
    labels: Labels, candidates: Indices, count: int, classifier: Classifier | None
) -> Indices:
    without_copies = partial(_without_copies, labels)
    return choose(
        labels.collection.rows, candidates, count, labels.rows, classifier, without_copies
    )


def _without_copies(labels: Labels, indices: Indices) -> Indices:
    """Those that copy neither a labelled image nor an earlier one."""
    collection = labels.collection
    rows = collection.rows
    bystanders = np.setdiff1d(sample_of(len(rows), _BYSTANDERS), indices)
    compared = np.concatenate([indices, bystanders])
    features = rows.raw(compared)
    fingerprints = collection.fingerprints(compared)
    start = 0
    if labels.parts:
        labelled = directions(labels.rows, rows.centre)
        near = nearest(rows[indices], labelled, _NEAREST_LABELLED).indices.unique().numpy()
        start = len(near)
        features = torch.cat([labels.rows[near], features])
        if fingerprints is not None:
            fingerprints = np.concatenate([labels.fingerprints(near), fingerprints])
    positions = start + np.arange(len(indices))
    is_first_of_its_group = find_copies(features, fingerprints)[positions] == positions
    new: Indices = indices[is_first_of_its_group]
    return new
