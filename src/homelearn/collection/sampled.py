"""Which labelled images are held out together.

To score labels alone, copies and groups stay whole. But a random label stands for the other images,
and those do have copies and group mates among the labelled ones. So it is held out alone, unless
its whole group is labelled: then the group was drawn, and not the image.
"""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F

from homelearn.collection.labels import Labels
from homelearn.tasks.copies import find_copies, merged_groups
from homelearn.tasks.few_labels import Examples
from homelearn.tasks.index import nearest, nearest_others
from homelearn.tasks.propagation import MOST_NODES
from homelearn.tasks.unit_rows import Indices, sample_of

# An image within this many times the distance between two copies is taken for a third.
_COPY_REACH = 2


def examples_of(labels: Labels) -> Examples:
    copies = find_copies(labels.rows, labels.fingerprints(np.arange(len(labels.rows))))
    classes = [label for part in labels.parts for label in part.embedded.labels]
    groups = [group for part in labels.parts for group in part.embedded.groups]
    return Examples(labels.rows, classes, merged_groups(copies, groups), _draws(labels, copies))


def _draws(labels: Labels, copies: Indices) -> Indices | None:
    """Labels that lie outside the collection are no sample of it."""
    source = labels.source
    in_source = labels.collection.in_source
    inside = in_source[labels.learned_inside].tolist()
    sources = source.label_sources
    drawn = [row for row, index in enumerate(inside) if sources and sources[index] == "random"]
    if not drawn:
        return None
    others = in_source[labels.unlearned].tolist()

    def whole(groups: Sequence[str | None]) -> list[str | None]:
        divided = {groups[index] for index in others}
        return [None if groups[inside[row]] in divided else groups[inside[row]] for row in drawn]

    together = _whole_copies(labels, np.array(drawn), copies[drawn])
    for groups in filter(None, (source.groups, source.cut_from)):
        together = merged_groups(together, whole(groups))
    draws = np.full(len(labels.rows), -1)
    draws[drawn] = together
    return draws


def _whole_copies(labels: Labels, drawn: Indices, copies: Indices) -> Indices:
    """For each drawn row, the first of its copies among them, unless another is unlabelled."""
    _, firsts, group_of, sizes = np.unique(copies, True, True, True)
    together: Indices = firsts[group_of]
    copied = np.flatnonzero(sizes[group_of] > 1)
    if len(copied) and len(labels.unlearned):
        units = F.normalize(labels.rows[drawn[copied]])
        others = labels.unlearned[sample_of(len(labels.unlearned), MOST_NODES)]
        to_copy = 1 - nearest_others(units, 1).similarities[:, 0]
        unlabelled = F.normalize(labels.collection.rows.raw(others))
        to_other = 1 - nearest(units, unlabelled, 1).similarities[:, 0]
        is_divided = (to_other <= _COPY_REACH * to_copy + 1e-5).numpy()
        alone = np.flatnonzero(np.isin(copies, copies[copied[is_divided]]))
        together[alone] = alone
    return together
