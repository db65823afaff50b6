"""`predict`: from a few labelled images, a class and a confidence for every other one."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from homelearn.data.opening import open_source
from homelearn.data.reading import Skipped
from homelearn.data.source import Source
from homelearn.errors import HomelearnError
from homelearn.evaluation.classifier import Classifier, fit_classifier
from homelearn.files import refuse_overwriting
from homelearn.runs.encoder import load
from homelearn.spreadsheets import path_cell, text_cell, write_csv


@dataclass(frozen=True)
class Prediction:
    classifier: Classifier
    labelled: int
    predicted: int


def predict_to_file(
    run: Path, data: Path, labelled: Path, out: Path, device: str = "auto"
) -> Prediction:
    """Writes `path, class, confidence`, the least certain first."""
    if out.suffix.lower() != ".csv":
        raise HomelearnError(f"--out must end in .csv, and {out} does not.")
    encoder, source = load(run, device=device), open_source(data)
    examples = source if labelled == data else open_source(labelled)
    refuse_overwriting(out, [*source.inputs(), *examples.inputs()])

    indices = [index for index, label in enumerate(examples.labels) if label is not None]
    if len({examples.labels[index] for index in indices}) < 2:
        raise HomelearnError(
            f"--labelled needs labels of 2 classes or more, and {labelled} does not have them. "
            "Use a sub-folder for each class, or give a label table (.csv)."
        )
    known = set(_identities(examples, indices))
    others = [
        i for i, own in enumerate(_identities(source, range(len(source)))) if own not in known
    ]
    if not others:
        raise HomelearnError(f"Every image of {data} is labelled already.")

    batches = list(encoder.stream(examples, indices, Skipped()))
    kept = [index for batch, _ in batches for index in batch]
    classifier = fit_classifier(
        torch.cat([features for _, features in batches]),
        [examples.labels[index] for index in kept],
        [examples.groups[index] for index in kept] if examples.groups else None,
    )
    guesses: list[tuple[float, int, int]] = []
    for batch, features in encoder.stream(source, others, Skipped(tolerated=1)):
        confidence, best = classifier.probabilities(features).max(1)
        guesses += zip(confidence.tolist(), batch, best.tolist(), strict=True)
    rows = (
        [path_cell(source.names[index]), text_cell(classifier.classes[best]), f"{confidence:.4f}"]
        for confidence, index, best in sorted(guesses)
    )
    write_csv(out, ["path", "class", "confidence"], rows)
    return Prediction(classifier, len(kept), len(guesses))


def _identities(source: Source, indices: Sequence[int]) -> Iterator[object]:
    """The same for an image however it was reached: through a table, a link or another root."""
    origin = os.path.realpath(source.description)
    for index in indices:
        name = source.names[index]
        yield (origin, name) if source.root is None else os.path.realpath(source.root / name)
