"""Predictions as users get them."""

from dataclasses import field

from homelearn.collection.counting import (
    Counts,
    count_by,
    count_classes,
    counts_by_table,
    counts_table,
)
from homelearn.core.results import NO_KEY, Blocks, Result
from homelearn.core.text import counted
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import PredictedRows, Shift
from homelearn.tasks.accuracy import ClassScore, Interval
from homelearn.tasks.estimate import Estimate, Survey
from homelearn.tasks.sampling import Probabilities


class Predictions(Result):
    """A path, a class, a confidence and familiarity for each image, the least certain first."""

    paths: list[str]
    predicted: list[str | None]
    """With one class, None for an unfamiliar image."""
    confidences: list[float]
    familiar: list[bool]
    probabilities: Probabilities = field(metadata=NO_KEY)
    """With a column for each of `classes`. As a list, it could fill the memory."""
    columns: dict[str, list[str]] = field(metadata=NO_KEY)
    """The user's own, by title."""
    classes: list[str]
    labelled: int
    accuracy: float | None
    accuracy_interval: Interval | None
    per_class: dict[str, ClassScore]
    counts: Counts
    by: str | None = None
    counts_by: dict[str, Counts] | None = None
    """For each value of the column `by`."""
    estimate: Estimate | None
    """All that the labels show. A saved classifier has none to test."""
    shifted: bool | None
    """Whether the images as a whole differ from a saved classifier's. None where none can tell."""
    changes: list[str]
    """How, as in "warmer" or "softer"."""
    unmatched_rows: list[str]
    """The rows of the label table that name no image."""

    def blocks(self) -> Blocks:
        blocks = [*(self.estimate.blocks() if self.estimate else []), *counts_table(self.counts)]
        if self.by and self.counts_by:
            blocks += counts_by_table(self.by, self.counts_by)
        blocks += Shift(shifted=self.shifted, changes=self.changes).blocks()
        unfamiliar = counted(self.familiar.count(False), "image")
        if None in self.predicted:
            return [*blocks, f"Unlike the labelled class, and so given none: {unfamiliar}."]
        return [*blocks, f"Among these, unlike every labelled class: {unfamiliar}."]


def predictions_of(
    rows: PredictedRows,
    classes: list[str],
    source: Source,
    by: str | None,
    estimate: Estimate | None = None,
    survey: Survey | None = None,
    shift: Shift | None = None,
) -> Predictions:
    """The rows' indices are those of `source`."""
    indices = rows.indices.tolist()
    columns = {title: [cells[i] for i in indices] for title, cells in source.columns.items()}
    return Predictions(
        paths=[source.names[index] for index in indices],
        predicted=rows.named(classes),
        confidences=rows.confidences.tolist(),
        familiar=rows.familiar.tolist(),
        probabilities=rows.probabilities,
        columns=columns,
        classes=classes,
        labelled=estimate.labelled if estimate else 0,
        accuracy=estimate.accuracy if estimate else None,
        accuracy_interval=estimate.accuracy_interval if estimate else None,
        per_class=estimate.per_class if estimate else {},
        counts=count_classes(rows, classes, survey.tally if survey else None),
        by=by,
        counts_by=count_by(columns[by], rows, classes, survey) if by else None,
        estimate=estimate,
        shifted=shift.shifted if shift else None,
        changes=shift.changes if shift else [],
        unmatched_rows=list(source.unmatched_rows),
    )
