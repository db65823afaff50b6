"""The images of a collection that are most worth labelling next, or that can measure it."""

from functools import partial

import numpy as np
import torch

from homelearn.collection.fitted import Fitted
from homelearn.collection.labels import Labels
from homelearn.core.seeds import generator
from homelearn.tasks.copies import find_copies
from homelearn.tasks.index import nearest
from homelearn.tasks.sampling import ADVISED_RANDOM
from homelearn.tasks.selection import choose
from homelearn.tasks.unit_rows import Indices, directions, sample_of

A_ROUND = 32
# Every third image is random until the accuracy is well measured, and then every eighth.
RANDOM_EVERY = 3
LATER_RANDOM_EVERY = 8
# Whether two images are copies is judged against others that are merely alike.
_BYSTANDERS = 200
_NEAREST_LABELLED = 3


def next_round(labels: Labels, passed_over: Indices) -> tuple[list[int], list[int]]:
    """A queue of images worth labelling with random ones mixed in, and which those are.

    Accepted predictions are drawn too, or the sample would hold only the images that remain.
    """
    drawable = np.setdiff1d(labels.unlearned, passed_over)
    count = min(A_ROUND, len(drawable))
    sources = labels.source.label_sources or ()
    random = sum(sources[index] == "random" for index in labels.source.labelled()) if sources else 0
    every = RANDOM_EVERY if random < ADVISED_RANDOM else LATER_RANDOM_EVERY
    drawn = drawn_at_random(labels, drawable, count // every).tolist()
    others = np.setdiff1d(labels.unlabelled, [*passed_over, *drawn])
    wanted = min(count - len(drawn), len(others))
    queue = worth_labelling(labels, others, wanted).tolist() if wanted else []
    for number, index in enumerate(drawn, 1):
        queue.insert(every * number - 1, index)
    return queue, drawn


def worth_labelling(labels: Labels, candidates: Indices, count: int) -> Indices:
    """The choice ignores the random labels.

    If it went round them, each would lie in a gap once held out, and show too low an accuracy.
    """
    labels = labels.without_random()
    classifier = Fitted.to(labels).classifier if labels.parts else None
    without_copies = partial(_without_copies, labels)
    rows = labels.collection.rows
    return choose(rows, candidates, count, labels.rows, classifier, without_copies)


def drawn_at_random(labels: Labels, candidates: Indices, count: int) -> Indices:
    """The first in one seeded order of all the images, so any first few are random too."""
    order = generator(0, "random labels").permutation(len(labels.collection))
    drawn: Indices = order[np.isin(order, candidates)][:count]
    return drawn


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
        of_labelled = labels.fingerprints(near)
        if of_labelled is not None and fingerprints is not None:
            fingerprints = np.concatenate([of_labelled, fingerprints])
    positions = start + np.arange(len(indices))
    is_first_of_its_group = find_copies(features, fingerprints)[positions] == positions
    new: Indices = indices[is_first_of_its_group]
    return new
