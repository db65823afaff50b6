"""`predict`: from a few labelled images, a class and a confidence for every other one."""

import os
from pathlib import Path
from typing import Unpack

from torch import nn

from homelearn.collection.fitted import Fitted, classify_all
from homelearn.collection.images import Given, open_collection, ready_collection
from homelearn.collection.labels import open_labels, options_for_data
from homelearn.collection.predictions import HEADER, Predictions, predictions_of, write_predictions
from homelearn.commands.arguments import check_output
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.runs.model_folder import check_model_folder, is_model, load_model


def predict(
    run: Given,
    data: object = None,
    labelled: object = None,
    out: PathLike | None = None,
    *,
    save: PathLike | None = None,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Predictions:
    """Classify the images of `data` that are not among the `labelled` ones. `out` is a CSV file.

    `save` is a folder for the classifier, which can later stand in place of `run` and `labelled`.
    """
    options = TableOptions.of(table)
    if not isinstance(run, Embeddings) and is_model(Path(run)):
        if labelled is not None or save is not None or data is None:
            raise HomelearnError(
                f"{run} is a classifier. It takes DATA, and no --labelled or --save."
            )
        model = load_model(Path(run), device, network)
        return _written(_by_model(model, data, out, options), out)

    images = run if data is None else data
    for_data = options_for_data(options, labelled, images)
    collection = open_collection(run, data, device, network, for_data)
    labels = open_labels(collection, labelled, images, options)
    check_output(out, [".csv"], [*collection.source.inputs(), *labels.inputs], HEADER)
    if save is not None:
        check_model_folder(Path(save))
    if not labels.parts:
        is_path = isinstance(labelled, str | os.PathLike)
        problem = f"{labelled} holds no labels." if is_path else "There are no labels."
        raise HomelearnError(
            f"{problem} Give --labelled a sub-folder for each class, even if there is only one, "
            "or a table (.csv) with its label column filled in. `homelearn select` chooses images "
            "to label."
        )
    if not len(labels.unlabelled) and save is None:
        raise HomelearnError(f"Every image of {collection.source.description} is labelled already.")

    fitted = Fitted.to(labels)
    result = _written(fitted.predictions(), out)
    if save is not None:
        fitted.save(Path(save))
        log.info(f"Saved the classifier in {save}")
    return result


def _by_model(
    model: ImageClassifier, data: object, out: PathLike | None, options: TableOptions
) -> Predictions:
    if model.encoder and not isinstance(data, Embeddings):
        how = model.encoder.preprocessing
        source = open_source(data, how.tile, how.axes, table=options)
        check_output(out, [".csv"], source.inputs(), HEADER)
        predicted = model.classify_source(source, Skipped(tolerated=1))
    elif isinstance(data, Embeddings) or (
        isinstance(data, str | os.PathLike) and os.path.isfile(data)
    ):
        collection = ready_collection(data, options)
        source = collection.source
        check_output(out, [".csv"], source.inputs(), HEADER)
        model.check_width(collection.embedded.embeddings.shape)
        predicted = classify_all(model.classifier, collection)
    else:
        raise HomelearnError(
            "This classifier was fitted to ready embeddings, and takes a file of them."
        )
    return predictions_of(predicted, model.classes, source.names, None, source.unmatched_rows)


def _written(result: Predictions, out: PathLike | None) -> Predictions:
    if out is not None:
        write_predictions(Path(out), result)
        log.info(f"Wrote {len(result.paths)} predictions to {out}, the least certain first.")
    return result
