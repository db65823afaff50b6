"""What `check` finds, by index, and its tables and page of pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from homelearn.collection.images import Collection
from homelearn.collection.sheets import sheet
from homelearn.core.file_sets import saving_set
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.reports.sheet import Gallery

PAGE = "check.html"
FILES = ["duplicates.csv", "leaks.csv", "odd.csv", "suspect_labels.csv", PAGE]
SHOWN_GROUPS = 40
SHOWN_A_GROUP = 8
SHOWN = 64


@dataclass(frozen=True)
class Flaws:
    copies: list[list[int]]
    leaks: list[list[int]]
    blank: list[int]
    odd: list[int]
    """The blank images first."""
    suspects: dict[int, str]
    """The suggested class for each, the likeliest first."""


def write_check(out: Path, collection: Collection, flaws: Flaws) -> None:
    embedded = collection.embedded
    blank = set(flaws.blank)

    def path(index: int) -> str:
        return path_cell(embedded.paths[index])

    def label(index: int) -> str:
        return text_cell(embedded.labels[index] or "")

    def grouped(groups: list[list[int]]) -> Iterator[list[object]]:
        for number, group in enumerate(groups):
            for index in group:
                yield [number, path(index), embedded.splits[index], label(index)]

    odd = ([path(index), "blank" if index in blank else "unlike the rest"] for index in flaws.odd)
    suspects = ([path(i), label(i), text_cell(other)] for i, other in flaws.suspects.items())
    group_header = ["group", "path", "split", "label"]
    with saving_set(out) as folder:
        write_csv(folder / "duplicates.csv", group_header, grouped(flaws.copies))
        write_csv(folder / "leaks.csv", group_header, grouped(flaws.leaks))
        write_csv(folder / "odd.csv", ["path", "reason"], odd)
        write_csv(folder / "suspect_labels.csv", ["path", "label", "suggested"], suspects)
        (folder / PAGE).write_bytes(_page(collection, flaws))


def _page(collection: Collection, flaws: Flaws) -> bytes:
    splits = collection.embedded.splits
    labels = collection.embedded.labels

    def of_groups(title: str, groups: list[list[int]]) -> Gallery:
        shown = [group[:SHOWN_A_GROUP] for group in groups[:SHOWN_GROUPS]]
        rows = [[(index, splits[index]) for index in group] for group in shown]
        return Gallery(title, f"{len(groups):,} groups", rows)

    odd = [(index, "") for index in flaws.odd[:SHOWN]]
    suspects = list(flaws.suspects.items())
    doubted = [(index, f"{labels[index]}, or {other}?") for index, other in suspects[:SHOWN]]
    galleries = [
        of_groups("Copies across splits", flaws.leaks),
        of_groups("Copies", flaws.copies),
        Gallery("Blank and odd images", f"{len(flaws.odd):,}, the oddest first", [odd]),
        Gallery("Doubtful labels", f"{len(suspects):,}, the likeliest first", [doubted]),
    ]
    note = f"All {len(collection):,} images were checked. The tables list every finding."
    return sheet(collection, f"Check of {collection.source.description}", note, galleries)
