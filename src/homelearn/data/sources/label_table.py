"""The columns and rows of a label table."""

import re
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from homelearn.core.text import printable
from homelearn.data.csv_files import CsvTable, from_cell
from homelearn.data.sources.source import SPLIT_NAMES, Split
from homelearn.errors import HomelearnError

# For each role, the headers that fill it, best first.
COLUMNS = {
    "path": "path filepath imagepath filename file image img imagename imageid id name".split(),
    "label": "label class classname category target labels".split(),
    "split": "split subset set".split(),
    "group": "group groupid patient patientid slide slideid scene sceneid".split(),
}


@dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str | None
    split: Split | None
    group: str | None


def read_label_table(table: Path) -> list[Row]:
    if (file := CsvTable.open(table, _find_header)) is None:
        raise HomelearnError(f"{table} needs a header row with the columns 'path' and 'label'.")
    header = list(map(_plain, file.head[0]))
    columns = _columns(header)
    for role, index in columns.items():
        if header.count(header[index]) > 1:
            raise HomelearnError(f"{table} has two {role} columns named '{header[index]}'.")
    rows = [
        _row(table, line, cells, columns)
        for line, cells in file.rows(range(1, sys.maxsize))
        if list(map(_plain, cells)) != header
    ]
    if not rows:
        raise HomelearnError(f"{table} has a header and no rows.")
    return rows


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).lower()


def _columns(header: list[str]) -> dict[str, int]:
    found = {role: [name for name in names if name in header] for role, names in COLUMNS.items()}
    return {role: header.index(names[0]) for role, names in found.items() if names}


def _find_header(rows: list[list[str]]) -> int | None:
    found = (_columns(list(map(_plain, cells))) for cells in rows)
    return next((i for i, roles in enumerate(found) if "path" in roles and len(roles) > 1), None)


def _row(table: Path, line: int, cells: list[str], columns: dict[str, int]) -> Row:
    where = f"{table}, line {line}"
    value = {role: unicodedata.normalize("NFC", cells[index]) for role, index in columns.items()}
    if not value.get("path"):
        raise HomelearnError(f"{where}: the path is empty.")
    if any("\n" in cell or "\r" in cell for cell in value.values()):
        raise HomelearnError(f"{where}: a cell runs over several lines. Is a quotation mark open?")
    split = value.get("split", "").lower()
    if split and split not in SPLIT_NAMES:
        raise HomelearnError(f"{where}: the split is '{printable(split)}', not train, val or test.")
    return Row(
        line,
        value["path"],
        from_cell(value.get("label", "")) or None,
        SPLIT_NAMES.get(split),
        value.get("group") or None,
    )
