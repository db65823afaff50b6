"""`check`: copies, leaks, odd images and doubtful labels, over every image."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray
from torch import nn

from homelearn.collection.images import Collection, Given, open_collection
from homelearn.commands.check_files import FILES, PAGE, Flaws, write_check
from homelearn.core.file_sets import check_replaceable
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result, Table
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.tasks.copies import find_copies, members
from homelearn.tasks.flaws import NEIGHBOURS, oddness, suspect_labels
from homelearn.tasks.index import neighbour_graph

ODD_SHARE = 0.02
FEWEST_ODD = 10
MOST_ODD = 5000
# An image is blank if its thumbnail has under this share of the usual contrast.
BLANK_CONTRAST = 0.03


class SuspectLabel(TypedDict):
    path: str
    label: str
    suggested: str


class Findings(Result):
    images: int
    duplicates: list[list[str]]
    leaks: list[list[str]]
    """The groups of copies that lie in more than one split."""
    odd: list[str]
    """The blank images, then those least like any others."""
    blank: list[str]
    suspect_labels: list[SuspectLabel]
    unreadable: list[str]
    compared_pixels: bool

    def blocks(self) -> Blocks:
        surplus = sum(len(group) - 1 for group in self.duplicates)
        table: Table = [
            ["Images", self.images],
            ["Groups of copies", len(self.duplicates)],
            ["Images in them, beyond one a group", surplus],
            ["Groups that cross splits", len(self.leaks)],
            ["Blank images", len(self.blank)],
            ["Other odd images listed", len(self.odd) - len(self.blank)],
            ["Doubtful labels", len(self.suspect_labels)],
            ["Unreadable files", len(self.unreadable)],
        ]
        if self.compared_pixels:
            return [table]
        return [table, "Without pixels, only copies with nearly equal embeddings are found."]


def check(
    run: Given,
    data: object = None,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Findings:
    """It changes none of the images. `out` is a folder for tables and a page of pictures."""
    collection = open_collection(run, data, device, network, TableOptions.of(table))
    if out is not None:
        check_replaceable(Path(out), FILES)
    flaws = _find_flaws(collection)
    if out is not None:
        write_check(Path(out), collection, flaws)
        log.info(f"Wrote the tables to {out}. See {Path(out, PAGE)}")

    paths = collection.embedded.paths
    labels = collection.embedded.labels

    def named(indices: Sequence[int]) -> list[str]:
        return [paths[index] for index in indices]

    unreadable = np.setdiff1d(np.arange(len(collection.source)), collection.in_source)
    return Findings(
        images=len(collection),
        duplicates=[named(group) for group in flaws.copies],
        leaks=[named(group) for group in flaws.leaks],
        odd=named(flaws.odd),
        blank=named(flaws.blank),
        suspect_labels=[
            SuspectLabel(path=paths[index], label=str(labels[index]), suggested=other)
            for index, other in flaws.suspects.items()
        ],
        unreadable=[collection.source.names[index] for index in unreadable.tolist()],
        compared_pixels=collection.reader is not None,
    )


def _find_flaws(collection: Collection) -> Flaws:
    splits = collection.embedded.splits
    fingerprints = collection.fingerprints()
    copies = find_copies(collection.embedded.embeddings, fingerprints)
    groups = members(copies)
    blank = [] if fingerprints is None else _blank(fingerprints["contrast"])

    # A copy would vouch for its original, so each group takes part once.
    firsts, group_of = np.unique(copies, return_inverse=True)
    distinct = collection.rows.subset(firsts)
    graph = neighbour_graph(distinct, NEIGHBOURS)
    count = max(FEWEST_ODD, int(ODD_SHARE * len(firsts)))
    count = len(blank) + min(count, MOST_ODD, len(firsts) // 2)
    oddest = oddness(distinct, graph)[group_of].argsort(descending=True, stable=True)
    neighbours = firsts[graph.indices.numpy()][group_of]
    return Flaws(
        copies=groups,
        leaks=[group for group in groups if len({splits[index] for index in group}) > 1],
        blank=blank,
        odd=list(dict.fromkeys([*blank, *oddest[:count].tolist()]))[:count],
        suspects=suspect_labels(collection.rows, collection.embedded.labels, neighbours),
    )


def _blank(contrast: NDArray[np.float32]) -> list[int]:
    is_blank = contrast <= BLANK_CONTRAST * np.quantile(contrast, 0.75)
    return [int(index) for index in np.flatnonzero(is_blank)]
