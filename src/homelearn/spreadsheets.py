"""Writing CSV files in which users' names stay text, and are never run as formulas."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from homelearn.files import replacing

_FORMULA = re.compile(r"'*(?![-+]?[\d.]+$)\s*[-+=@]")


def path_cell(path: str) -> str:
    """With "./" before it, a path is still the same path."""
    return f"./{path}" if _FORMULA.match(path) else path


def text_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
