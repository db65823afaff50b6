"""The columns and rows of a label table."""

import json
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from homelearn.core.text import printable, some_of
from homelearn.data.csv_files import CsvTable, from_cell
from homelearn.data.images.decode import opened
from homelearn.data.sources.source import SPLIT_NAMES, Split
from homelearn.errors import HomelearnError, explained

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")
# For each role, the headers that fill it, best first.
COLUMNS = {
    "path": "path filepath imagepath filename file image img imagename imageid id name".split(),
    "label": "label class classname category target labels".split(),
    "split": "split subset set".split(),
    "group": "group groupid patient patientid slide slideid scene sceneid".split(),
}
_ONE_HOT_CELLS = {"0": False, "0.0": False, "false": False, "": False}
_ONE_HOT_CELLS |= {"1": True, "1.0": True, "true": True}

Lines = list[tuple[int, list[str]]]
"""Cells by line number, the header first."""


class NoLabelTable(HomelearnError):
    """It lacks the columns of one."""


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    path: str
    label: str | None
    split: Split | None
    group: str | None
    has_label_column: bool = True
    folder: str = ""
    """The table's own, from the root of the data, with its closing slash."""


def read_label_file(item: object, root: Path, name: str) -> list[Row]:
    """A table that lies among the images. Metadata need not hold labels."""
    with tempfile.TemporaryDirectory() as folder, opened(item) as file:
        (copy := Path(folder, Path(name).name)).write_bytes(file.read())
        try:
            rows = read_label_table(copy)
        except HomelearnError as error:
            if isinstance(error, NoLabelTable) and copy.stem == "metadata":
                return []
            raise HomelearnError(str(error).replace(str(copy), str(root / name))) from error
    return [replace(row, table=root / name, folder=name.removesuffix(copy.name)) for row in rows]


def read_label_table(table: Path, may_be_empty: bool = False) -> list[Row]:
    (_, titles), *lines = read_lines(table)
    header = list(map(_plain, titles))
    lines = [(line, cells) for line, cells in lines if list(map(_plain, cells)) != header]
    columns = find_columns(titles)
    for role, index in columns.items():
        if header.count(header[index]) > 1:
            raise HomelearnError(f"{table} has two {role} columns named '{header[index]}'.")
    if not lines and not may_be_empty:
        raise HomelearnError(f"{table} has a header and no rows.")
    if "label" not in columns and (classes := _one_hot_columns(titles, lines, columns)):
        columns["label"] = len(titles)
        lines = [(n, [*cells, _one_hot_label(table, n, cells, classes)]) for n, cells in lines]
    if "path" not in columns or len(columns) < 2:
        raise _no_header(table)
    return [_row(table, line, cells, columns) for line, cells in lines]


def read_lines(table: Path) -> Lines:
    if table.suffix.lower() == ".jsonl":
        return _json_lines(table)
    if table.name == "val_annotations.txt":
        # Tiny ImageNet's has no header: a file, its class, and a box.
        text = table.read_text(encoding="utf-8", errors="replace")
        cells = [(n, line.split("\t")[:2]) for n, line in enumerate(text.splitlines(), 1)]
        return [(0, ["path", "label"]), *((n, own) for n, own in cells if len(own) == 2)]
    if (file := CsvTable.open(table, find_header)) is None:
        raise _no_header(table)
    return [(0, file.head[0]), *file.rows(range(1, sys.maxsize))]


def find_columns(titles: list[str]) -> dict[str, int]:
    header = list(map(_plain, titles))
    found = {role: [name for name in names if name in header] for role, names in COLUMNS.items()}
    return {role: header.index(names[0]) for role, names in found.items() if names}


def _json_lines(table: Path) -> Lines:
    def records() -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in enumerate(table.read_bytes().splitlines(), 1):
            if line.strip():
                with explained(f"{table}, line {number} is no JSON object", ValueError, TypeError):
                    yield number, dict(json.loads(line))

    found = list(records())
    keys = list(dict.fromkeys(key for _, record in found for key in record))
    return [(0, keys), *((n, [_text(record.get(key)) for key in keys]) for n, record in found)]


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _no_header(table: Path) -> NoLabelTable:
    return NoLabelTable(f"{table} needs a header row with the columns 'path' and 'label'.")


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).lower()


def find_header(rows: list[list[str]]) -> int | None:
    """The first with a path and another role, or else with a path and room for one-hot classes."""
    roles = [find_columns(cells) for cells in rows]
    named = [i for i, own in enumerate(roles) if "path" in own]
    sure = [i for i in named if len(roles[i]) > 1]
    return next(iter(sure or [i for i in named if sum(map(bool, rows[i])) > 2]), None)


def _one_hot_columns(titles: list[str], lines: Lines, taken: dict[str, int]) -> dict[int, str]:
    classes = {
        index: title
        for index, title in enumerate(titles)
        if title
        and index not in taken.values()
        and all(cells[index].lower() in _ONE_HOT_CELLS for _, cells in lines)
        and any(cells[index] for _, cells in lines)
    }
    return classes if len(classes) > 1 else {}


def _one_hot_label(table: Path, line: int, cells: list[str], classes: dict[int, str]) -> str:
    marked = [title for index, title in classes.items() if _ONE_HOT_CELLS[cells[index].lower()]]
    if len(marked) > 1:
        raise HomelearnError(
            f"{table}, line {line} has several classes, {some_of(marked)}. An image takes one."
        )
    return marked[0] if marked else ""


def _row(table: Path, line: int, cells: list[str], columns: dict[str, int]) -> Row:
    where = f"{table}, line {line}"
    value = {role: unicodedata.normalize("NFC", cells[index]) for role, index in columns.items()}
    if not value.get("path"):
        raise HomelearnError(f"{where}: the path is empty.")
    if any("\n" in cell or "\r" in cell for cell in value.values()):
        raise HomelearnError(f"{where}: a cell runs over several lines. Is a quotation mark open?")
    if re.search(r"[\x00-\x08\x0e-\x1f]", value.get("label", "")):
        raise HomelearnError(
            f"{where}: the label '{printable(value['label'])}' has a control code."
        )
    split = value.get("split", "").lower()
    if split and split not in SPLIT_NAMES:
        raise HomelearnError(f"{where}: the split is '{printable(split)}', not train, val or test.")
    label = from_cell(value.get("label", "")) or None
    group = value.get("group") or None
    return Row(table, line, value["path"], label, SPLIT_NAMES.get(split), group, "label" in value)
