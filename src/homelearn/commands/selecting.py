"""`select`: the images most worth labelling."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from homelearn.commands.collection import Given, check_count, open_collection
from homelearn.commands.labels import Labels, open_labels
from homelearn.commands.outputs import check_output
from homelearn.commands.sheets import sheet, write_sheet_beside
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import path_cell, write_csv
from homelearn.errors import HomelearnError
from homelearn.reports.sheet import Gallery
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.copies import find_copies
from homelearn.tasks.index import nearest
from homelearn.tasks.selection import choose
from homelearn.tasks.unit_rows import Indices, directions, sample_of

HEADER = ["path", "label"]
MOST_SHOWN = 2000
# Whether two images are copies is judged against others that are merely alike.
_BYSTANDERS = 200


class Selection(Result):
    paths: list[str]
    """Those that stand for the most images first."""

    def blocks(self) -> Blocks:
        return [f"{len(self.paths)} images to label: {some_of(self.paths)}"]


def select(
    run: Given,
    data: object = None,
    count: int | None = None,
    out: PathLike | None = None,
    *,
    labelled: object = None,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Selection:
    """Choose `count` images, given those that are `labelled` so far. `out` is a CSV file."""
    count = check_count(count)
    collection = open_collection(run, data, device, network)
    labels = open_labels(collection, labelled, run if data is None else data)
    check_output(out, [".csv"], [*collection.source.inputs(), *labels.inputs], HEADER)
    if count > len(collection.source) or count > len(labels.unlabelled):
        most = len(collection.source) if count > len(collection.source) else len(labels.unlabelled)
        raise HomelearnError(f"--count is {count}, and only {most} images can still be labelled.")
    chosen = worth_labelling(
        labels, labels.unlabelled, count, labels.fit()[0] if labels.labelled else None
    )
    if len(chosen) < count:
        raise HomelearnError(
            f"--count is {count}, and only {len(chosen)} images are no copies of others."
        )
    result = Selection(paths=[collection.embedded.paths[place] for place in chosen])
    if out is not None:
        # Someone may have filled in an earlier table while this one was chosen.
        check_output(out, [".csv"], [], HEADER)
        write_csv(Path(out), HEADER, ([path_cell(path), ""] for path in result.paths))
        row = [(place, f"Row {n}") for n, place in enumerate(chosen[:MOST_SHOWN].tolist(), 2)]
        note = f"Fill in the label column of {Path(out).name}, then give it as --labelled."
        page = sheet(collection, "Images to label", note, [Gallery("", "", [row])])
        log.info(f"Wrote {out}, and its pictures to {write_sheet_beside(Path(out), page)}. {note}")
    return result


def worth_labelling(
    labels: Labels, candidates: Indices, count: int, classifier: Classifier | None
) -> Indices:
    collection = labels.collection
    labelled = labels.labelled
    rows = collection.rows
    known = labelled.rows.raw(slice(None)) if labelled else torch.empty(0, len(rows.centre))

    def are_new(places: Indices) -> Indices:
        others = np.setdiff1d(sample_of(len(rows), _BYSTANDERS), places)
        own = np.concatenate([places, others])
        features = rows.raw(own)
        fingerprints = collection.fingerprints(own)
        first = 0
        if labelled:
            near = nearest(rows[places], directions(known, rows.centre), 3)[1].unique().numpy()
            features = torch.cat([known[near], features])
            first = len(near)
            if fingerprints is not None and (theirs := labelled.fingerprints(near)) is not None:
                fingerprints = np.concatenate([theirs, fingerprints])
        copies = find_copies(features, fingerprints)[first : first + len(places)]
        new: Indices = places[copies == first + np.arange(len(places))]
        return new

    return choose(rows, candidates, count, known, classifier, are_new)
