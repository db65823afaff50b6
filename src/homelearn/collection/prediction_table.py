"""The table of predictions. People correct it, so one that was changed is never replaced."""

from collections.abc import Iterator
from pathlib import Path

from homelearn.collection.predictions import Predictions
from homelearn.core.files import replacing
from homelearn.core.ledger import Ledger, file_digest, record_if_allowed, write_aside
from homelearn.core.messages import log
from homelearn.core.text import unused_name
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.data.labels.columns import PREDICTION_TITLES
from homelearn.errors import HomelearnError


def write_predictions(out: Path, result: Predictions, with_probabilities: bool = False) -> None:
    header = list(PREDICTION_TITLES)
    if with_probabilities:
        header += [f"p_{name}" for name in result.classes]
    for title in result.columns:
        header.append(unused_name(text_cell(title), header))
    write_csv(out, header, _records(result, with_probabilities))


def check_uncorrected(out: Path) -> None:
    ledger = Ledger(out.parent)
    if out.is_file() and ledger.lists(out.name) and not ledger.vouches_for(out.name):
        raise HomelearnError(
            f"{out} was changed since it was written, and its corrections would be lost. "
            "Move it, or choose another --out."
        )


def replace_predictions(out: Path, result: Predictions, with_probabilities: bool) -> None:
    """A table that is in no ledger may have been corrected, so a copy of it is kept."""
    with replacing(out) as partial:
        write_predictions(partial, result, with_probabilities)
        digest = file_digest(partial)
        is_unlisted = out.is_file() and not Ledger(out.parent).lists(out.name)
        if is_unlisted and out.stat().st_size and file_digest(out) != digest:
            kept = write_aside(out.with_stem(f"{out.stem}-earlier"), out.read_bytes())
            log.warning(f"{out} may have been corrected, so it was copied to {kept}.")
        # Someone may have saved corrections while these were predicted.
        check_uncorrected(out)
        record_if_allowed(out, digest)


def _records(result: Predictions, with_probabilities: bool) -> Iterator[list[str]]:
    class_cells = {name: text_cell(name or "") for name in [*result.classes, None]}
    for row, path in enumerate(result.paths):
        record = [
            path_cell(path),
            class_cells[result.predicted[row]],
            f"{result.confidences[row]:.4f}",
            "yes" if result.familiar[row] else "no",
        ]
        if with_probabilities:
            record += [f"{value:.5g}" for value in result.probabilities[row].tolist()]
        yield record + [text_cell(cells[row]) for cells in result.columns.values()]
