"""Predictions as users get them: a result, and a table."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.embeddings.classifying import PredictedRows
from homelearn.tasks.accuracy import ClassScore, Interval
from homelearn.tasks.estimate import Estimate

HEADER = ["path", "class", "confidence", "familiar"]
_MOST_CLASSES_SHOWN = 12


class Predictions(Result):
    """A path, a class, a confidence and familiarity for each image, the least certain first."""

    paths: list[str]
    predicted: list[str]
    confidences: list[float]
    familiar: list[bool]
    classes: list[str]
    labelled: int
    accuracy: float | None
    accuracy_interval: Interval | None
    per_class: dict[str, ClassScore]
    estimate: Estimate | None
    """All that cross-validation found. A saved classifier has no labels to test."""
    unmatched_rows: list[str]
    """The rows of the label table that name no image."""

    def blocks(self) -> Blocks:
        pairs = zip(self.predicted, self.familiar, strict=True)
        counts = Counter(name for name, is_familiar in pairs if is_familiar).most_common()
        listed = some_of([f"{name} ({count})" for name, count in counts], _MOST_CLASSES_SHOWN)
        unfamiliar = self.familiar.count(False)
        return [
            *(self.estimate.blocks() if self.estimate else []),
            f"Predicted: {listed or 'none'}. Unlike every labelled class: {unfamiliar}.",
        ]


def predictions_of(
    rows: PredictedRows,
    classes: list[str],
    names: Sequence[str],
    estimate: Estimate | None = None,
    unmatched_rows: Sequence[str] = (),
) -> Predictions:
    rows = rows.at(rows.confidences.argsort(kind="stable"))
    return Predictions(
        paths=[names[index] for index in rows.indices.tolist()],
        predicted=[classes[index] for index in rows.classes.tolist()],
        confidences=rows.confidences.tolist(),
        familiar=rows.familiar.tolist(),
        classes=classes,
        labelled=estimate.labelled if estimate else 0,
        accuracy=estimate.accuracy if estimate else None,
        accuracy_interval=estimate.accuracy_interval if estimate else None,
        per_class=estimate.by_class.per_class if estimate and estimate.by_class else {},
        estimate=estimate,
        unmatched_rows=list(unmatched_rows),
    )


def write_predictions(out: Path, result: Predictions) -> None:
    columns = zip(result.paths, result.predicted, result.confidences, result.familiar, strict=True)
    records = (
        [path_cell(path), text_cell(name), f"{confidence:.4f}", "yes" if is_familiar else "no"]
        for path, name, confidence, is_familiar in columns
    )
    write_csv(out, HEADER, records)
