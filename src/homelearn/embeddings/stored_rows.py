"""What a reader of anybody's embeddings gives, and which of a table's columns are features."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.sources.arrays import label_text

ARRAY_NAMES = {
    "path": "paths",
    "label": "labels",
    "split": "splits",
    "group": "groups",
    "label_source": "label_sources",
}
"""The array of a .npz file that stands for each column of text."""

_NOT_FEATURES = re.compile(
    r"|unnamed: 0|__index_level_0__|path|file|name|label|class|(.*[ _])?(id|index|idx)"
)
_JUDGED_ROWS = 2000
# Fewer whole numbers may rise by chance.
_FEWEST_ROW_NUMBERS = 20

RowChoice = Callable[[int, int], NDArray[np.int64] | slice]
"""From the numbers of rows and features to the rising indices of the wanted rows."""


class UnfitContent(Exception):
    """The message leaves naming the file to the caller."""


@dataclass(frozen=True)
class EmbeddingsFile:
    values: NDArray[Any]
    total_rows: int
    columns: Sequence[str] | None
    texts: dict[str, list[str | None]]
    """Any of the roles of `ARRAY_NAMES`, for each row."""


def may_be_feature(title: str) -> bool:
    return not _NOT_FEATURES.fullmatch(title.lower())


def report_no_features(titles: Sequence[str]) -> None:
    """Of the columns that `embed` itself writes, nothing need be said."""
    named = [title for title in titles if title and title.lower() not in ARRAY_NAMES]
    if named:
        log.warning(f"Left out, as no features: {some_of(named)}")


def without_counters(file: EmbeddingsFile) -> EmbeddingsFile:
    """Without row numbers, ids and labels: whole numbers at either end of a table of fractions."""
    assert file.columns is not None
    head = file.values[:_JUDGED_ROWS]
    is_whole = (head == head.round()).all(0) & (head != head[:1]).any(0)
    is_counter = np.zeros_like(is_whole)
    if len(head) >= _FEWEST_ROW_NUMBERS:
        is_counter |= is_whole & (np.diff(head, axis=0) > 0).all(0)
    if 2 * is_whole.sum() < len(is_whole):
        is_counter |= np.logical_and.accumulate(is_whole)
        is_counter |= np.logical_and.accumulate(is_whole[::-1])[::-1]
    if not is_counter.any():
        return file
    counters = [f"column {title}" for title in compress(file.columns, is_counter)]
    log.warning(f"Left out, as row numbers, ids or labels, and no features: {some_of(counters)}")
    columns = list(compress(file.columns, ~is_counter))
    return replace(file, values=file.values[:, ~is_counter], columns=columns)


def as_texts(values: Sequence[object]) -> list[str | None]:
    return [value if value and isinstance(value, str) else label_text(value) for value in values]
