"""`predict`: from a few labelled images, a class and a confidence for every other one."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import nn

from homelearn.commands.collection import Collection, Given, open_collection
from homelearn.commands.labels import open_labels
from homelearn.commands.outputs import check_output
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.classifying import Guesses, ImageClassifier, classify
from homelearn.embeddings.computing import embed_batches, embedder_of
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.runs.model_folder import check_model_folder, is_model, load_model, save_model
from homelearn.tasks.accuracy import ClassScore, Interval
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.estimate import Estimate
from homelearn.tasks.unit_rows import Indices

HEADER = ["path", "class", "confidence", "familiar"]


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

    def blocks(self) -> Blocks:
        pairs = zip(self.predicted, self.familiar, strict=True)
        counts = Counter(name for name, is_familiar in pairs if is_familiar).most_common()
        found = some_of([f"{name} ({count})" for name, count in counts], 12) or "none"
        return [
            *(self.estimate.blocks() if self.estimate else []),
            f"Predicted: {found}. Unlike every labelled class: {self.familiar.count(False)}.",
        ]


def predict(
    run: Given,
    data: object = None,
    labelled: object = None,
    out: PathLike | None = None,
    *,
    save: PathLike | None = None,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Predictions:
    """Classify the images of `data` that are not among the `labelled` ones. `out` is a CSV file.

    `save` is a folder for the classifier, which can later stand in place of `run` and `labelled`.
    """
    if not isinstance(run, Embeddings) and is_model(Path(run)):
        if labelled is not None or save is not None or data is None:
            raise HomelearnError(
                f"{run} is a classifier. It takes DATA, and no --labelled or --save."
            )
        return _written(_with_model(load_model(Path(run), device, network), data, out), out)

    collection = open_collection(run, data, device, network)
    labels = open_labels(collection, labelled, run if data is None else data)
    check_output(out, [".csv"], [*collection.source.inputs(), *labels.inputs], HEADER)
    if save is not None:
        check_model_folder(Path(save))
    if labels.labelled is None:
        where = (
            f"{labelled} holds no" if isinstance(labelled, str | os.PathLike) else "There are no"
        )
        raise HomelearnError(
            f"{where} labels. Give --labelled a sub-folder for each class, even if "
            "there is only one, or a table (.csv) with "
            "its label column filled in. `homelearn select` chooses images to label."
        )
    if not len(labels.unlabelled) and save is None:
        raise HomelearnError(f"Every image of {collection.source.description} is labelled already.")

    classifier, estimate = labels.fit()
    guesses = classify_places(classifier, collection, labels.unlabelled)
    result = _written(predictions(classifier, guesses, collection.embedded.paths, estimate), out)
    if save is not None:
        save_model(Path(save), collection.with_encoder(classifier))
        log.info(f"Saved the classifier in {save}")
    return result


def classify_places(classifier: Classifier, collection: Collection, places: Indices) -> Guesses:
    # Whole blocks need no copying.
    rows = collection.rows
    everyone = np.arange(len(collection))
    found = classify(classifier, ((everyone[block], rows.raw(block)) for block in rows.blocks()))
    return Guesses(*(column[places] for column in vars(found).values()))


def predictions(
    classifier: Classifier, guesses: Guesses, names: Sequence[str], estimate: Estimate | None
) -> Predictions:
    order = guesses.confidences.argsort(kind="stable")
    return Predictions(
        paths=[names[index] for index in guesses.indices[order].tolist()],
        predicted=[classifier.classes[place] for place in guesses.classes[order].tolist()],
        confidences=guesses.confidences[order].tolist(),
        familiar=guesses.familiar[order].tolist(),
        classes=classifier.classes,
        labelled=estimate.labelled if estimate else 0,
        accuracy=estimate.accuracy if estimate else None,
        accuracy_interval=estimate.accuracy_interval if estimate else None,
        per_class=estimate.by_class.per_class if estimate and estimate.by_class else {},
        estimate=estimate,
    )


def _with_model(model: ImageClassifier, data: object, out: PathLike | None) -> Predictions:
    if model.encoder and not isinstance(data, Embeddings):
        how = model.encoder.preprocessing
        source = open_source(data, how.tile, how.axes)
        check_output(out, [".csv"], source.inputs(), HEADER)
        batches = embed_batches(embedder_of(model.encoder), source, range(len(source)), Skipped(1))
        return predictions(
            model.classifier, classify(model.classifier, batches), source.names, None
        )
    if not isinstance(data, Embeddings) and not (
        isinstance(data, str | os.PathLike) and os.path.isfile(data)
    ):
        raise HomelearnError(
            "This classifier was fitted to ready embeddings, and takes a file of them."
        )
    collection = open_collection(data, None, "cpu", None)
    check_output(out, [".csv"], collection.source.inputs(), HEADER)
    model.check_width(collection.embedded.embeddings.shape)
    guesses = classify_places(model.classifier, collection, np.arange(len(collection)))
    return predictions(model.classifier, guesses, collection.embedded.paths, None)


def write_predictions(out: Path, found: Predictions) -> None:
    columns = zip(found.paths, found.predicted, found.confidences, found.familiar, strict=True)
    cells = (
        [path_cell(path), text_cell(name), f"{sure:.4f}", "yes" if is_familiar else "no"]
        for path, name, sure, is_familiar in columns
    )
    write_csv(out, HEADER, cells)


def _written(result: Predictions, out: PathLike | None) -> Predictions:
    if out is not None:
        write_predictions(Path(out), result)
        log.info(f"Wrote {len(result.paths)} predictions to {out}, the least certain first.")
    return result
