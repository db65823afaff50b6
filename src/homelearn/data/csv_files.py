"""Reading CSV files as people save them, and writing them so that no name runs as a formula."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path
from typing import Self

from homelearn.core.files import replacing
from homelearn.errors import HomelearnError, explained

# The comma is last, since it is also a decimal mark.
_DELIMITERS = "\t;|,"
_HEAD_ROWS = 20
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


@dataclass(frozen=True)
class CsvTable:
    """A CSV file as spreadsheets save it. Every cell stays text."""

    path: Path
    delimiter: str
    head: list[list[str]]
    """The first rows, after any title lines."""
    title_rows: int

    @classmethod
    def open(cls, path: Path, find_start: Callable[[list[list[str]]], int | None]) -> Self | None:
        """`find_start` gets the first rows, split by each delimiter, until it knows one's start."""
        for delimiter in _DELIMITERS:
            first = islice(records(path, delimiter), _HEAD_ROWS)
            try:
                head = [split_record(text, delimiter, strict=False) for _, text in first]
            except csv.Error:
                # With the wrong delimiter, a wide row is one cell that is too long.
                continue
            if not head:
                raise HomelearnError(f"{path} holds no table: it is empty.")
            if (start := find_start(head)) is not None:
                return cls(path, delimiter, head[start:], start)
        return None

    def count(self) -> int:
        return sum(1 for _ in records(self.path, self.delimiter)) - self.title_rows

    def rows(self, wanted: Container[int]) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each wanted row, as wide as row 0. Others are not parsed."""
        width = len(self.head[0])
        found = records(self.path, self.delimiter)
        for index, (line, text) in enumerate(islice(found, self.title_rows, None)):
            if index not in wanted:
                continue
            where = f"{self.path}, line {line}"
            with explained(f"{where}: a quotation mark is out of place", csv.Error):
                cells = split_record(text, self.delimiter, strict=True)
            if any(cells[width:]):
                raise HomelearnError(
                    f"{where}: {len(cells)} cells under a header of {width}. "
                    "Put a cell that holds the separator in quotation marks."
                )
            yield line, cells[:width] + [""] * (width - len(cells))


def records(path: Path, delimiter: str, with_blank: bool = False) -> Iterator[tuple[int, str]]:
    """The first line number and the text of each record."""
    number = 1
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for record in file:
                lines = 1
                if record.count('"') % 2:
                    # Only the parser can tell whether a quoted cell goes on in the next lines.
                    parsed, again = tee(chain([record], file))
                    reader = csv.reader(parsed, delimiter=delimiter, skipinitialspace=True)
                    with suppress(csv.Error):
                        next(reader)
                    lines = reader.line_num
                    record = "".join(islice(again, lines))
                if with_blank or record.strip(' \r\n"' + _DELIMITERS):
                    yield number, record
                number += lines
    except UnicodeDecodeError as error:
        raise HomelearnError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def split_record(record: str, delimiter: str, strict: bool) -> list[str]:
    lines = io.StringIO(record, newline="")
    cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))
    return [cell.strip() for cell in cells]
