"""Whether files look like masks. A class may be called so, and a photograph bottle_label.jpg."""

from collections.abc import Sequence

import numpy as np

from homelearn.data.images.decode import decode
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.trees import Tree

_FILES_JUDGED = 6
_ROWS_JUDGED = 64
_MOST_VALUES = 32
# Of the range. A mask that was saved as JPEG has noise along its edges.
_NOISE = 0.1
_MOST_DETAIL = 0.4
# Of the other images' detail, since products on white are mostly flat too.
_MOST_RELATIVE_DETAIL = 0.5


def that_look_like_masks(groups: list[list[str]], names: Sequence[str], tree: Tree) -> set[str]:
    """The groups that have far less detail than the rest of `names`. A few files stand for each."""
    suspects = {name for group in groups for name in group}
    images = _some([name for name in names if name not in suspects])
    wanted = {*images, *(name for group in groups for name in _some(group))}
    in_order = [name for name in names if name in wanted]
    detail = dict(zip(in_order, map(_detail, tree.items(in_order)), strict=True))
    usual = np.median([detail[name] for name in images] or [1])
    limit = min(_MOST_DETAIL, _MOST_RELATIVE_DETAIL * usual)
    masks: set[str] = set()
    for group in groups:
        if np.median([detail[name] for name in _some(group)]) <= limit:
            masks.update(group)
    return masks


def _some(names: list[str]) -> list[str]:
    return names[:: 1 + len(names) // _FILES_JUDGED]


def _detail(item: object) -> float:
    """The share of pixels that are neither extreme, nor as their neighbour.

    A file of few values has none. So has an unreadable one, so that its name decides.
    """
    try:
        samples = decode(item).samples
    except UnreadableImage:
        return 0
    rows = samples[:: 1 + len(samples) // _ROWS_JUDGED].astype(np.float32)
    if len(np.unique(rows)) <= _MOST_VALUES:
        return 0
    is_extreme = np.minimum(rows - rows.min(), rows.max() - rows) <= _NOISE * np.ptp(rows)
    is_repeat = rows == np.roll(rows, 1, 1)
    return float(np.mean(~is_extreme.all(2) & ~is_repeat.all(2)))
