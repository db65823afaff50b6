"""The page's results beside its table: the predictions, the whole set, and the classifier."""

from collections.abc import Iterator
from pathlib import Path

from homelearn.collection.fitted import Fitted
from homelearn.collection.prediction_table import write_predictions
from homelearn.collection.predictions import Predictions
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.core.stamps import listing_stamp
from homelearn.core.text import unused_name
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.data.labels.columns import SOURCE_TITLE
from homelearn.data.sources.source import Source


class Results:
    def __init__(self, table: Path) -> None:
        stem = table.with_suffix("")
        self.predictions = Path(f"{stem}-predictions.csv")
        self.whole_set = Path(f"{stem}-all.csv")
        self.classifier = Path(f"{stem}-classifier")
        self._saved = ("", "")

    def save(self, fitted: Fitted, version: str) -> None:
        folder = self.predictions.parent
        predictions = fitted.predictions()
        # Whatever refuses one of the three does so before any is replaced.
        check_replaceable(folder, [self.predictions.name, self.whole_set.name])
        with saving_set(folder) as staging:
            write_predictions(staging / self.predictions.name, predictions)
            _write_whole_set(staging / self.whole_set.name, fitted.labels.source, predictions)
            fitted.save(self.classifier)
        self._saved = (version, self._stamp())

    def state(self, version: str) -> dict[str, object]:
        files = [self.predictions, self.whole_set, self.classifier]
        status = "none"
        if self._saved == (version, self._stamp()):
            status = "current"
        elif any(file.exists() for file in files):
            status = "stale" if self._saved[0] else "earlier"
        return {"status": status, "files": [str(file) for file in files]}

    def _stamp(self) -> str:
        model = sorted(self.classifier.glob("classifier.*"))
        return listing_stamp([self.predictions, self.whole_set, *model], "")


def _write_whole_set(out: Path, source: Source, predictions: Predictions) -> None:
    header = ["path", "label", SOURCE_TITLE, "confidence", "familiar"]
    for title in source.columns:
        header.append(unused_name(text_cell(title), header))
    write_csv(out, header, _records(source, predictions))


def _records(source: Source, predictions: Predictions) -> Iterator[list[str]]:
    row_of = {path: row for row, path in enumerate(predictions.paths)}
    sources = source.label_sources or [None] * len(source)
    for index, name in enumerate(source.names):
        label = source.labels[index]
        cells = [text_cell(label), sources[index] or "", "", ""] if label else [""] * 4
        if name in row_of:
            row = row_of[name]
            cells = [
                text_cell(predictions.predicted[row] or ""),
                "predicted",
                f"{predictions.confidences[row]:.4f}",
                "yes" if predictions.familiar[row] else "no",
            ]
        others = (text_cell(column[index]) for column in source.columns.values())
        yield [path_cell(name), *cells, *others]
