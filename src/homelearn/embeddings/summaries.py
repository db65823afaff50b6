"""Rows that a spreadsheet adds to a table of embeddings: totals, subtotals, means and the like."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

_CAPTION = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
_FILE_NAME = re.compile(r"\.\w")
_STATISTICS = (np.sum, np.mean, np.median, np.std, np.min, np.max)
_FEWEST_SUMMED = 5
_ROWS_TRIED = 3
# In standard deviations, for rounded numbers. A row that is named unlike the rest is suspect.
_TOLERANCE = 0.01
_SUSPECTS_TOLERANCE = 0.1


def find_summary(
    values: NDArray[np.float64], captions: Sequence[str], is_whole: bool
) -> int | None:
    """The first such row, by its caption or, in a table that `is_whole`, by its numbers."""
    called = [row for row, caption in enumerate(captions) if _CAPTION.fullmatch(caption)]
    # Where many are called "average", that is a grade.
    if 0 < len(called) <= _ROWS_TRIED:
        return called[0]
    for row, others, tolerance in _candidates(values, captions) if is_whole else ():
        if _sums_up(values[row], others, tolerance):
            return row
    return None


def _candidates(
    values: NDArray[np.float64], captions: Sequence[str]
) -> Iterator[tuple[int, NDArray[np.float64], float]]:
    """Rows, each with those that it may sum up, and the tolerance."""
    is_file = np.array([bool(_FILE_NAME.search(caption)) for caption in captions])
    if 2 * is_file.sum() > len(is_file):
        for row in np.flatnonzero(~is_file)[:_ROWS_TRIED].tolist():
            yield row, values[is_file], _SUSPECTS_TOLERANCE
            yield row, values[:row], _SUSPECTS_TOLERANCE
    for row in range(len(values))[-_ROWS_TRIED:]:
        if not is_file[row]:
            yield row, values[:row], _TOLERANCE


def _sums_up(row: NDArray[np.float64], others: NDArray[np.float64], tolerance: float) -> bool:
    """A column of row numbers need not add up. Among counts, a row may be the median by chance."""
    if len(others) < _FEWEST_SUMMED or not row.any():
        return False
    spread = others.std(0)
    is_suspect = tolerance > _TOLERANCE
    for statistic in _STATISTICS if is_suspect else (np.sum, np.mean):
        agrees = (np.abs(row - statistic(others, 0)) <= tolerance * spread)[spread > 0]
        if agrees.sum() >= max(2, 0.9 * len(agrees) - 1):
            return True
    return False
