"""Reading a label table (CSV) as spreadsheets save it. Every cell stays text."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from homelearn.data.source import SPLIT_NAMES, Split
from homelearn.errors import HomelearnError
from homelearn.spreadsheets import from_cell
from homelearn.terminal import printable

# For each role, the headers that fill it, best first.
COLUMNS = {
    "path": "path filepath imagepath filename file image img imagename imageid id name".split(),
    "label": "label class classname category target labels".split(),
    "split": "split subset set".split(),
    "group": "group groupid patient patientid slide slideid scene sceneid".split(),
}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20


@dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str | None
    split: Split | None
    group: str | None


def read_label_table(table: Path) -> list[Row]:
    try:
        text = table.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HomelearnError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, header = _find_header(table, lines)
    columns = _columns(header)
    for role, index in columns.items():
        if header.count(header[index]) > 1:
            raise HomelearnError(f"{table} has two {role} columns named '{header[index]}'.")

    rows = []
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 2
    try:
        for cells in reader:
            cells = [unicodedata.normalize("NFC", cell).strip() for cell in cells]
            if any(cells) and list(map(_plain, cells)) != header:
                rows.append(_row(table, line, cells, columns, len(header)))
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise HomelearnError(f"{table}, line {line}: a quotation mark is out of place.") from error
    if not rows:
        raise HomelearnError(f"{table} has a header and no rows.")
    return rows


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).lower()


def _columns(header: list[str]) -> dict[str, int]:
    found = {role: [name for name in names if name in header] for role, names in COLUMNS.items()}
    return {role: header.index(names[0]) for role, names in found.items() if names}


def _find_header(table: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [_plain(cell) for cell in cells]
            columns = _columns(header)
            if "path" in columns and len(columns) > 1:
                return number, delimiter, header
    first = f"it starts with '{printable(lines[0].strip()[:80])}'" if lines else "it is empty"
    raise HomelearnError(
        f"{table} needs a header row with the columns 'path' and 'label', but {first}."
    )


def _row(table: Path, line: int, cells: list[str], columns: dict[str, int], width: int) -> Row:
    where = f"{table}, line {line}"
    if any(cells[width:]):
        raise HomelearnError(
            f"{where}: {len(cells)} cells under a header of {width}. "
            "Put a cell that holds the separator in quotation marks."
        )
    value = {role: cells[index] for role, index in columns.items() if index < len(cells)}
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
