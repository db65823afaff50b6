"""`select`: the images most worth labelling."""

from pathlib import Path
from typing import Unpack

from torch import nn

from homelearn.collection.choosing import drawn_at_random, worth_labelling
from homelearn.collection.images import Collection, Given, open_collection
from homelearn.collection.opening_labels import open_labels, options_for_data
from homelearn.collection.sheets import sheet, write_sheet_beside
from homelearn.commands.arguments import check_count, check_output
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import write_csv
from homelearn.data.labels.columns import SOURCE_TITLE
from homelearn.data.labels.editing import table_lock
from homelearn.data.labels.new_rows import cells_for
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.labels.table import read_table
from homelearn.data.sources.source import LabelSource
from homelearn.errors import HomelearnError
from homelearn.reports.sheet import Gallery

HEADER = ["path", "label", SOURCE_TITLE]
MOST_SHOWN = 2000


class Selection(Result):
    paths: list[str]
    """Those that stand for the most images first, unless they are random."""
    label_source: LabelSource

    def blocks(self) -> Blocks:
        return [f"{len(self.paths)} images to label: {some_of(self.paths)}"]


def select(
    run: Given,
    data: object = None,
    count: int | None = None,
    out: PathLike | None = None,
    *,
    labelled: object = None,
    random: bool = False,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Selection:
    """Choose `count` images, given those that are `labelled` so far. `out` is a CSV file.

    The labels of a `random` draw teach less, but only they can measure the accuracy.
    """
    count = check_count(count)
    options = TableOptions.of(table)
    images = run if data is None else data
    for_data = options_for_data(options, labelled, images)
    collection = open_collection(run, data, device, network, for_data)
    labels = open_labels(collection, labelled, images, options)
    check_output(out, [".csv"], [*collection.source.inputs(), *labels.inputs], HEADER)
    # The first count is known before the wait for the embeddings.
    _check_enough(count, len(collection.source), "can still be labelled")
    _check_enough(count, len(labels.unlabelled), "can still be labelled")

    if random:
        chosen = drawn_at_random(labels, labels.unlabelled, count).tolist()
    else:
        chosen = worth_labelling(labels, labels.unlabelled, count).tolist()
        _check_enough(count, len(chosen), "are no copies of others")
    source: LabelSource = "random" if random else "chosen"
    if out is not None:
        _write(Path(out), collection, chosen, source)
    return Selection(paths=[collection.embedded.paths[i] for i in chosen], label_source=source)


def _check_enough(count: int, available: int, which: str) -> None:
    if count > available:
        raise HomelearnError(f"--count is {count}, and only {available} images {which}.")


def _write(out: Path, collection: Collection, chosen: list[int], source: LabelSource) -> None:
    names = [collection.embedded.paths[index] for index in chosen]
    empty = read_table(out, ",".join(HEADER).encode())
    cells = cells_for(names, empty, collection.locator, None)
    with table_lock(out):
        # Someone may have filled in an earlier table while this one was chosen.
        check_output(out, [".csv"], [], HEADER)
        write_csv(out, HEADER, ([cell, "", source] for cell in cells))
    captions = [(index, f"Row {line}") for line, index in enumerate(chosen[:MOST_SHOWN], 2)]
    note = f"Fill in the label column of {out.name}, then give it as --labelled."
    if source == "random":
        note = (
            f"Fill in the label column of {out.name} from the top, the hard images too. Then give "
            "it as another --labelled, beside your other labels."
        )
    page = sheet(collection, "Images to label", note, [Gallery("", "", [captions])])
    log.info(f"Wrote {out}, and its pictures to {write_sheet_beside(out, page)}. {note}")
