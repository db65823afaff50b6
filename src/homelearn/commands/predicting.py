"""`predict`: from a few labelled images, a class and a confidence for every other one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from torch import nn

from homelearn.collection.counting import title_for
from homelearn.collection.fitted import Fitted
from homelearn.collection.images import Given, open_collection
from homelearn.collection.opening_labels import open_labels, options_for_data
from homelearn.collection.prediction_sheet import sheet_alone, sheet_with_examples
from homelearn.collection.prediction_table import check_uncorrected, replace_predictions
from homelearn.collection.predictions import Predictions, predictions_of
from homelearn.collection.saved import ModelInput
from homelearn.collection.sheets import write_sheet_beside
from homelearn.collection.sorting_into import check_sort_folder, sort_into_folders
from homelearn.commands.arguments import check_output
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.labels.columns import PREDICTION_TITLES
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import PredictedRows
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
    by: str | None = None,
    probabilities: bool = False,
    sort_into: PathLike | None = None,
    each_alone: bool = False,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Predictions:
    """Classify the images of `data` that are not among the `labelled` ones. `out` is a CSV file.

    `save` is a folder for the classifier, which can later stand in place of `run` and `labelled`.
    Classes are also counted `by` a column of your table. With `probabilities`, `out` gets a column
    for each class. `sort_into` is a new folder, in which each class gets one. A saved
    classifier corrects what the images share, such as warmer light, unless it judges `each_alone`.
    """
    options = TableOptions.of(table)
    outputs = _Outputs(out, probabilities, sort_into)
    if not isinstance(run, Embeddings) and is_model(Path(run)):
        if labelled is not None or save is not None or data is None:
            raise HomelearnError(
                f"{run} is a classifier. It takes DATA, and no --labelled or --save."
            )
        model = load_model(Path(run), device, network)
        given = ModelInput.open(model, data, replace(options, needs_labels=False))
        return _by_model(given, by, outputs, each_alone)

    images = run if data is None else data
    for_data = options_for_data(options, labelled, images)
    collection = open_collection(run, data, device, network, for_data)
    labels = open_labels(collection, labelled, images, options)
    by = None if by is None else title_for(by, labels.source.columns)
    outputs.check(labels.source, collection.preprocessing, labels.inputs)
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
    result = fitted.predictions(by)
    outputs.write(result, partial(sheet_with_examples, fitted))
    if save is not None:
        fitted.save(Path(save))
        log.info(f"Saved the classifier in {save}")
    rows = fitted.predicted.renumbered(collection.in_source)
    outputs.sort(rows, result.classes, collection.source, collection.preprocessing)
    return result


@dataclass(frozen=True)
class _Outputs:
    table: PathLike | None
    with_probabilities: bool
    folder: PathLike | None

    def check(self, source: Source, how: Preprocessing | None, inputs: Sequence[Path] = ()) -> None:
        if self.table is not None:
            check_uncorrected(Path(self.table))
        check_output(self.table, [".csv"], [*source.inputs(), *inputs], PREDICTION_TITLES)
        if self.folder is not None:
            check_sort_folder(Path(self.folder), source, how)

    def write(self, result: Predictions, sheet: Callable[[], bytes]) -> None:
        if self.table is not None:
            replace_predictions(Path(self.table), result, self.with_probabilities)
            page = write_sheet_beside(Path(self.table), sheet())
            log.info(
                f"Wrote {len(result.paths)} predictions to {self.table}, the least certain first. "
                f"{page} shows them."
            )

    def sort(
        self, rows: PredictedRows, classes: list[str], source: Source, how: Preprocessing | None
    ) -> None:
        if self.folder is not None and how is not None:
            sort_into_folders(Path(self.folder), rows, classes, source, how)
            log.info(f"Sorted the images into {self.folder}")


def _by_model(
    given: ModelInput, by: str | None, outputs: _Outputs, each_alone: bool
) -> Predictions:
    source = given.source
    classes = given.model.classes
    by = None if by is None else title_for(by, source.columns)
    outputs.check(source, given.preprocessing)
    batches = given.batches(range(len(source)))
    rows, shift = given.model.classify(batches, each_alone)
    rows = rows.least_certain_first()
    result = predictions_of(rows, classes, source, by, shift=shift)
    outputs.write(result, partial(sheet_alone, rows, classes, source, given.preprocessing))
    outputs.sort(rows, classes, source, given.preprocessing)
    return result
