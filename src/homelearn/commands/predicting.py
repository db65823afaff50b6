"""`predict`: from a few labelled images, a class and a confidence for every other one."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch import nn

from homelearn.commands.loading import embedder
from homelearn.core.files import PathLike, check_output
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.computing import embed_all, embed_batches
from homelearn.errors import HomelearnError
from homelearn.tasks.classifier import fit_classifier


class Predictions(Result):
    """A path, a predicted class and a confidence for each image, the least certain first."""

    paths: list[str]
    predicted: list[str]
    confidences: list[float]
    classes: list[str]
    labelled: int
    accuracy: float | None

    def blocks(self) -> Blocks:
        if self.accuracy is None:
            return [
                "The accuracy cannot be estimated until a class has 2 labelled images or groups."
            ]
        return [
            f"Cross-validated accuracy: {self.accuracy:.1f}%, from {self.labelled} labels in "
            f"{len(self.classes)} classes."
        ]


def predict(
    run: PathLike,
    data: object,
    labelled: object,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Predictions:
    """Classify the images of `data` that are not among the `labelled` ones. `out` is a CSV file."""
    source = open_source(data)
    is_same = labelled is data or (isinstance(data, str | os.PathLike) and labelled == data)
    examples = source if is_same else open_source(labelled)
    check_output(out, [".csv"], [*source.inputs(), *examples.inputs()])
    trained = embedder(run, device, network)

    indices = [index for index, label in enumerate(examples.labels) if label is not None]
    if len({examples.labels[index] for index in indices}) < 2:
        raise HomelearnError(
            f"--labelled needs labels of 2 classes or more, and {examples.description} does not "
            "have them. Use a sub-folder for each class, or give a label table (.csv)."
        )
    known = set(_identities(examples, indices))
    others = [
        i for i, own in enumerate(_identities(source, range(len(source)))) if own not in known
    ]
    if not others:
        raise HomelearnError(f"Every image of {source.description} is labelled already.")

    (taught,) = embed_all([trained], examples, indices, Skipped())
    classifier = fit_classifier(taught.embeddings, taught.labels, taught.groups)
    guesses: list[tuple[float, int, int]] = []
    for batch, (rows,) in embed_batches([trained], source, others, Skipped(tolerated=1)):
        confidence, best = classifier.probabilities(rows).max(1)
        guesses += zip(confidence.tolist(), batch, best.tolist(), strict=True)
    guesses.sort()
    result = Predictions(
        paths=[source.names[index] for _, index, _ in guesses],
        predicted=[classifier.classes[best] for *_, best in guesses],
        confidences=[confidence for confidence, *_ in guesses],
        classes=classifier.classes,
        labelled=len(taught.paths),
        accuracy=classifier.accuracy,
    )
    if out is not None:
        columns = zip(result.paths, result.predicted, result.confidences, strict=True)
        cells = ([path_cell(path), text_cell(name), f"{sure:.4f}"] for path, name, sure in columns)
        write_csv(Path(out), ["path", "class", "confidence"], cells)
        log.info(f"Wrote {len(guesses)} predictions to {out}, the least certain first.")
    return result


def _identities(source: Source, indices: Sequence[int]) -> Iterator[object]:
    """The same for an image however it was reached: through a table, a link or another root."""
    origin = os.path.realpath(source.description) if source.files else id(source)
    for index in indices:
        name = source.names[index]
        yield (origin, name) if source.root is None else os.path.realpath(source.root / name)
