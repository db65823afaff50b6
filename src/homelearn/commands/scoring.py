"""`evaluate` for a saved classifier: its answers, against labels that it did not learn from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from homelearn.collection.saved import ModelInput
from homelearn.core.results import Blocks
from homelearn.core.text import counted, some_of
from homelearn.data.labels.spellings import spelling_key
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import PredictedRows, Shift
from homelearn.errors import HomelearnError
from homelearn.tasks.accuracy import ByClass, Interval, by_class, interval, percent, with_interval
from homelearn.tasks.calibration import calibration_error
from homelearn.tasks.copies import merged_groups
from homelearn.tasks.outliers import MOST_REFERENCES
from homelearn.tasks.sampling import FEWEST_RANDOM

# By cosine. Rounding, or another machine, moves an image's embedding less than this.
SAME_IMAGE = 1e-4
OTHER = "(any other)"


class ClassifierScores(ByClass):
    accuracy: float
    accuracy_interval: Interval
    calibration_error: float | None
    """From 0 to 1. With one class, the confidence is no probability."""
    unfamiliar_images: int
    scored_images: int
    learned_images: int
    """Those that were left out, since the classifier learned from them."""
    unknown_classes: list[str]
    """Those that the classifier lacks. Their images count as wrong."""
    note: str

    def blocks(self) -> Blocks:
        headline = (
            f"Accuracy, with its 95% interval: "
            f"{with_interval(self.accuracy, self.accuracy_interval)}, on "
            f"{counted(self.scored_images, 'image')}, of which {self.unfamiliar_images} are "
            "unfamiliar."
        )
        if self.calibration_error is not None:
            headline += f" Calibration error: {self.calibration_error:.3f}."
        return [headline, *self.class_blocks(), self.note]


def score_classifier(given: ModelInput, each_alone: bool) -> ClassifierScores:
    source = given.source.without_accepted()
    wanted, note = _labelled_split(source)
    rows, shift, learned = _without_learned(given, wanted, each_alone)
    if not len(rows.indices):
        raise HomelearnError(
            f"The classifier learned from every labelled image of {source.description}, so they "
            "cannot score it. Label others: `homelearn select --random` draws them."
        )
    unlearned = len(rows.indices)
    rows = _fit_to_score(rows, source)
    indices = rows.indices.tolist()
    known = given.model.classes
    name_of = {spelling_key(name): name for name in known}
    labels = [str(source.labels[index]) for index in indices]
    labels = [name_of.get(spelling_key(label), label) for label in labels]
    unknown = sorted(set(labels).difference(known))
    if len(known) == 1:
        # Its task is to give no class to the images of all the others.
        labels = [label if label in known else OTHER for label in labels]
        classes = [*known, OTHER]
        unknown = []
    else:
        classes = [*known, *unknown]
    number_of = {name: number for number, name in enumerate(classes)}
    truth = np.array([number_of[label] for label in labels])
    predicted = rows.classes % len(classes)
    hits = predicted == truth
    groups = merged_groups(
        np.arange(len(indices)), [(source.groups and source.groups[i]) or None for i in indices]
    )
    if len(indices) < unlearned:
        note += f" Left out, as no random labels: {unlearned - len(indices)}."
    if learned:
        note += f" Left out, since the classifier learned from them: {learned}."
    if len(given.model.classifier.detector.references) >= MOST_REFERENCES:
        note += f" It can recognise only {MOST_REFERENCES:,} of the images that it learned from."
    if unknown:
        note += f" It lacks these classes, whose images count as wrong: {some_of(unknown)}."
    if shift.changes:
        note += f" {shift}"
    return ClassifierScores(
        **by_class(classes, truth, predicted, np.ones(len(hits), bool), groups),
        accuracy=percent(hits),
        accuracy_interval=interval(hits, groups),
        calibration_error=calibration_error(rows.confidences, hits) if len(known) > 1 else None,
        unfamiliar_images=int((~rows.familiar).sum()),
        scored_images=len(indices),
        learned_images=learned,
        unknown_classes=unknown,
        note=note,
    )


def _labelled_split(source: Source) -> tuple[list[int], str]:
    """With a sentence on which they are."""
    labelled = source.labelled()
    if not labelled:
        raise HomelearnError(
            f"Scoring needs labels that are no accepted predictions, and {source.description} has "
            "none. Use a sub-folder for each class, or give a label table (.csv) as DATA."
        )
    for split in ("test", "val"):
        in_split = [index for index in labelled if source.splits[index] == split]
        if in_split:
            return in_split, f"Scored on the {split} split."
    return labelled, "Scored on the labelled images."


def _fit_to_score(rows: PredictedRows, source: Source) -> PredictedRows:
    """The random labels if they are enough, and otherwise all that were not chosen."""
    if not source.label_sources:
        return rows
    sources = np.array(source.label_sources)[rows.indices]
    is_random = sources == "random"
    is_fit = is_random if is_random.sum() >= FEWEST_RANDOM else sources != "chosen"
    if not is_fit.any():
        raise HomelearnError(
            f"The labels of {source.description} were chosen, so their score would not hold for "
            "other images. `homelearn select --random` draws images that can measure it."
        )
    return rows.at(np.flatnonzero(is_fit))


def _without_learned(
    given: ModelInput, wanted: list[int], each_alone: bool
) -> tuple[PredictedRows, Shift, int]:
    classifier = given.model.classifier
    is_learned: list[bool] = []

    def batches() -> Iterator[tuple[Any, Any]]:
        for indices, rows in given.batches(wanted):
            distances = classifier.detector.distances(torch.as_tensor(rows))
            is_learned.extend((distances < SAME_IMAGE).tolist())
            yield indices, rows

    rows, shift = given.model.classify(batches(), each_alone)
    return rows.at(np.flatnonzero(np.logical_not(is_learned))), shift, sum(is_learned)
