"""`check`: copies, leaks, odd images and doubtful labels, over every image."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import nn

from homelearn.commands.collection import Collection, Given, open_collection
from homelearn.commands.sheets import sheet
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.reports.sheet import Gallery
from homelearn.tasks.copies import find_copies, members
from homelearn.tasks.flaws import NEIGHBOURS, label_doubts, oddness
from homelearn.tasks.index import neighbour_graph
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices

FILES = ["duplicates.csv", "leaks.csv", "odd.csv", "suspect_labels.csv", "check.html"]
ODD_SHARE = 0.02
FEWEST_ODD = 10
MOST_ODD = 5000
# An image is blank if its thumbnail has under this share of the usual contrast.
BLANK_CONTRAST = 0.03
SHOWN_GROUPS = 40
SHOWN_A_GROUP = 8
SHOWN = 64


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
        rows = [
            ["Groups of copies", len(self.duplicates)],
            ["Images in them, beyond one a group", sum(len(own) - 1 for own in self.duplicates)],
            ["Groups that cross splits", len(self.leaks)],
            ["Blank images", len(self.blank)],
            ["Other odd images listed", len(self.odd) - len(self.blank)],
            ["Doubtful labels", len(self.suspect_labels)],
            ["Unreadable files", len(self.unreadable)],
        ]
        limit = "Without pixels, only copies with nearly equal embeddings are found."
        return [[["Images", self.images], *rows], *([] if self.compared_pixels else [limit])]


def check(
    run: Given,
    data: object = None,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Findings:
    """It changes none of the images. `out` is a folder for tables and a page of pictures."""
    collection = open_collection(run, data, device, network)
    if out is not None:
        check_replaceable(Path(out), FILES)
    embedded = collection.embedded
    fingerprints = collection.fingerprints()
    copies = find_copies(embedded.embeddings, fingerprints)
    groups = members(copies)
    leaks = [group for group in groups if len({embedded.splits[place] for place in group}) > 1]
    blank: list[int] = []
    if fingerprints is not None:
        contrast = fingerprints["contrast"]
        blank = np.flatnonzero(contrast <= BLANK_CONTRAST * np.quantile(contrast, 0.75)).tolist()

    # A copy would vouch for its original, so each group takes part once.
    firsts, group_of = np.unique(copies, return_inverse=True)
    graph = neighbour_graph(collection.rows.subset(firsts), NEIGHBOURS)
    strangeness = oddness(collection.rows.subset(firsts), graph)[group_of]
    count = min(MOST_ODD, max(FEWEST_ODD, int(ODD_SHARE * len(firsts))), len(firsts) // 2)
    strangest = strangeness.argsort(descending=True, stable=True)[: count + len(blank)].tolist()
    odd = list(dict.fromkeys([*blank, *strangest]))[: count + len(blank)]
    suspects = _suspects(collection, firsts[graph[1].numpy()][group_of])

    def named(places: Sequence[int]) -> list[str]:
        return [embedded.paths[place] for place in places]

    unread = np.setdiff1d(np.arange(len(collection.source)), embedded.indices)
    result = Findings(
        images=len(collection),
        duplicates=[*map(named, groups)],
        leaks=[*map(named, leaks)],
        odd=named(odd),
        blank=named(blank),
        suspect_labels=[
            SuspectLabel(
                path=embedded.paths[place], label=str(embedded.labels[place]), suggested=other
            )
            for place, other in suspects.items()
        ],
        unreadable=[collection.source.names[index] for index in unread],
        compared_pixels=fingerprints is not None,
    )
    if out is not None:
        with saving_set(Path(out)) as folder:
            _write_tables(folder, collection, groups, leaks, result)
            (folder / FILES[-1]).write_bytes(_page(collection, groups, leaks, odd, suspects))
        log.info(f"Wrote the tables to {out}. See {Path(out, FILES[-1])}")
    return result


def _suspects(collection: Collection, neighbours: Indices) -> dict[int, str]:
    """From place to the suggested class, the likeliest first."""
    names = collection.embedded.labels
    places = np.flatnonzero([name is not None for name in names])
    classes, labels = number_classes(names[place] for place in places)
    if len(classes) < 2:
        return {}
    everyone = torch.full((len(names),), -1).index_copy(0, torch.from_numpy(places), labels)
    doubts, suggested = label_doubts(
        collection.rows.subset(places), labels, everyone[neighbours[places]]
    )
    order = doubts.argsort(descending=True, stable=True)[: int((doubts > 0).sum())]
    return {int(places[each]): classes[suggested[each]] for each in order.tolist()}


def _write_tables(
    folder: Path,
    collection: Collection,
    groups: list[list[int]],
    leaks: list[list[int]],
    found: Findings,
) -> None:
    embedded = collection.embedded
    blank = set(found.blank)
    for name, own in zip(FILES, (groups, leaks), strict=False):
        rows = (
            [
                number,
                path_cell(embedded.paths[p]),
                embedded.splits[p],
                text_cell(embedded.labels[p] or ""),
            ]
            for number, group in enumerate(own)
            for p in group
        )
        write_csv(folder / name, ["group", "path", "split", "label"], rows)
    odd = ([path_cell(path), "blank" if path in blank else "unlike the rest"] for path in found.odd)
    write_csv(folder / FILES[2], ["path", "reason"], odd)
    suspects = (
        [path_cell(own["path"]), text_cell(own["label"]), text_cell(own["suggested"])]
        for own in found.suspect_labels
    )
    write_csv(folder / FILES[3], ["path", "label", "suggested"], suspects)


def _page(
    collection: Collection,
    groups: list[list[int]],
    leaks: list[list[int]],
    odd: list[int],
    suspects: dict[int, str],
) -> bytes:
    splits = collection.embedded.splits
    labels = collection.embedded.labels

    def of_groups(title: str, own: list[list[int]]) -> Gallery:
        rows = [[(p, splits[p]) for p in group[:SHOWN_A_GROUP]] for group in own[:SHOWN_GROUPS]]
        return Gallery(title, f"{len(own):,} groups", rows)

    doubted = [(p, f"{labels[p]}, or {other}?") for p, other in list(suspects.items())[:SHOWN]]
    galleries = [
        of_groups("Copies across splits", leaks),
        of_groups("Copies", groups),
        Gallery(
            "Blank and odd images",
            f"{len(odd):,}, the oddest first",
            [[(p, "") for p in odd[:SHOWN]]],
        ),
        Gallery("Doubtful labels", f"{len(suspects):,}, the likeliest first", [doubted]),
    ]
    note = f"All {len(collection):,} images were checked. The tables list every finding."
    return sheet(collection, f"Check of {collection.source.description}", note, galleries)
