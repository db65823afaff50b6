"""The predicted images by class: as the table has them, and corrected for the mistakes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from homelearn.core.results import Blocks
from homelearn.core.text import some_of
from homelearn.data.labels.columns import title_among
from homelearn.embeddings.classifying import PredictedRows
from homelearn.errors import HomelearnError
from homelearn.tasks.counts import Tally, middle_95, rounded
from homelearn.tasks.estimate import Survey

MOST_VALUES = 1000
_MOST_ROWS_SHOWN = 100


class ClassCount(TypedDict):
    predicted: int
    """The rows of the table that have this class."""
    count: int
    """How many of the table's images truly have it. Without an interval, it is `predicted`."""
    interval: list[int] | None


Counts = dict[str, ClassCount]


def count_classes(rows: PredictedRows, classes: Sequence[str], tally: Tally | None) -> Counts:
    predicted = np.bincount(rows.classes[rows.classes >= 0], minlength=len(classes)).tolist()
    counts = predicted
    intervals = [None] * len(classes)
    if tally and len(rows.indices):
        counts = rounded(tally.counts[0]).tolist()
        low, high = middle_95(tally.counts).T
        intervals = np.stack([np.floor(low), np.ceil(high)], 1).astype(int).tolist()
    return {
        name: ClassCount(predicted=predicted[i], count=counts[i], interval=intervals[i])
        for i, name in enumerate(classes)
    }


def count_by(
    cells: Sequence[str], rows: PredictedRows, classes: Sequence[str], survey: Survey | None
) -> dict[str, Counts]:
    """`cells` has one for each of the rows."""
    members = defaultdict(list)
    for position, cell in enumerate(cells):
        members[cell].append(position)
    counts = {}
    for value in sorted(members):
        part = rows.at(np.array(members[value]))
        tally = survey.tallier.tally(part.probabilities) if survey else None
        counts[value] = count_classes(part, classes, tally)
    return counts


def title_for(by: str, columns: Mapping[str, Sequence[str]]) -> str:
    """That of the column which --by names, as the table spells it."""
    title = title_among(by, columns)
    if title is None:
        others = some_of(list(columns), 20) or "none"
        raise HomelearnError(
            f"--by is {by!r}, and the other columns of your tables are: {others}. The table may "
            "be DATA, lie in it as metadata.csv, or be LABELS with a row for every image."
        )
    values = len(set(columns[title]))
    if values > MOST_VALUES:
        raise HomelearnError(f"--by takes {MOST_VALUES:,} values at most, and {by} has {values:,}.")
    return title


def counts_table(counts: Counts) -> Blocks:
    return _table(["Class"], {(name,): count for name, count in counts.items()})


def counts_by_table(title: str, counts_by: Mapping[str, Counts]) -> Blocks:
    rows: dict[tuple[str, ...], ClassCount] = {
        (value or "(empty)", name): count
        for value, counts in counts_by.items()
        for name, count in counts.items()
    }
    return _table([title, "Class"], rows)


def _table(titles: list[str], counts: Mapping[tuple[str, ...], ClassCount]) -> Blocks:
    rows = []
    for names, count in counts.items():
        row: list[object] = [*names, count["predicted"]]
        if count["interval"]:
            row.append("{} ({} to {})".format(count["count"], *count["interval"]))
        rows.append(row)
    if not rows:
        return []
    header = [*titles, "Predicted", "True count (95% interval)"][: len(rows[0])]
    blocks: Blocks = [[header, *rows[:_MOST_ROWS_SHOWN]]]
    if len(rows) > _MOST_ROWS_SHOWN:
        blocks.append(f"And {len(rows) - _MOST_ROWS_SHOWN:,} more rows, which --json gives.")
    return blocks
