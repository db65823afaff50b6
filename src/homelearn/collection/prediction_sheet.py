"""The least certain predictions as pictures, each with its runner-up and its nearest examples."""

from collections.abc import Sequence

import numpy as np

from homelearn.collection.fitted import Fitted
from homelearn.collection.images import thumbnails
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import PredictedRows
from homelearn.reports.pictures import Pictures
from homelearn.reports.sheet import Gallery, render_sheet
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import directions

MOST_SHOWN = 200
EXAMPLES_A_CLASS = 2

_Row = list[tuple[int, str]]


def sheet_with_examples(fitted: Fitted) -> bytes:
    labels = fitted.labels
    collection = labels.collection
    classes = fitted.classifier.classes
    shown = _first(fitted.predicted)
    # The examples are numbered on from the collection's images.
    start = len(collection)
    similarities = (
        collection.rows[shown.indices] @ directions(labels.rows, collection.rows.centre).T
    )
    _, example_classes = number_classes(fitted.examples.classes)
    rows = _captioned(shown, classes)
    for row, likeliest, to_examples in zip(rows, _two_likeliest(shown), similarities, strict=True):
        for label in likeliest:
            members = (example_classes == label).nonzero()[:, 0]
            nearest = to_examples[members].topk(min(EXAMPLES_A_CLASS, len(members))).indices
            caption = f"Labelled {classes[label]}"
            row += [(start + index, caption) for index in members[nearest].tolist()]

    names = list(collection.embedded.paths)
    pictures = collection.thumbnails(shown.indices.tolist())
    wanted = {index for row in rows for index, _ in row}
    for part in labels.parts:
        start = len(names)
        names += part.embedded.paths
        within = [index - start for index in wanted if start <= index < len(names)]
        pictures |= {start + index: uri for index, uri in part.thumbnails(within).items()}
    note = _note(len(fitted.predicted.indices))
    note += " Beside each are the nearest labelled examples of its class, and of the runner-up."
    return render_sheet("Predictions", note, [Gallery("", "", rows)], names, pictures)


def sheet_alone(
    predicted: PredictedRows, classes: Sequence[str], source: Source, how: Preprocessing | None
) -> bytes:
    """A saved classifier holds no pictures of its examples."""
    shown = _first(predicted)
    images = [image for (image,) in _captioned(shown, classes)]
    pictures = thumbnails(Pictures(source, how), shown.indices.tolist()) if how else {}
    galleries = [Gallery("", "", [images])]
    note = _note(len(predicted.indices))
    return render_sheet("Predictions", note, galleries, source.names, pictures)


def _first(rows: PredictedRows) -> PredictedRows:
    return rows.at(np.arange(min(MOST_SHOWN, len(rows.indices))))


def _two_likeliest(rows: PredictedRows) -> list[list[int]]:
    likeliest: list[list[int]] = (-rows.probabilities).argsort(1, kind="stable")[:, :2].tolist()
    return likeliest


def _captioned(rows: PredictedRows, classes: Sequence[str]) -> list[_Row]:
    captioned = []
    names = rows.named(classes)
    for row, (_, *runners_up) in enumerate(_two_likeliest(rows)):
        caption = f"{names[row] or 'No class'} {rows.confidences[row]:.2f}"
        if not rows.familiar[row]:
            caption += ", unfamiliar"
        for index in runners_up:
            caption += f". Runner-up: {classes[index]} {rows.probabilities[row, index]:.2f}"
        captioned.append([(int(rows.indices[row]), caption)])
    return captioned


def _note(count: int) -> str:
    if count <= MOST_SHOWN:
        return "The least certain first, as in the table."
    return f"The {MOST_SHOWN} least certain of {count:,}, as in the table."
