"""Reading CSV files as people save them, and writing them so that no name runs as a formula."""

import _csv
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

from homelearn.core.files import replacing
from homelearn.errors import HomelearnError

# The comma is last, since it is also a decimal mark.
_FILLER = re.compile(r"[-–—/]*|\[[^.]*\]|\([^.]*\)|units?:?|text|string|n/a", re.IGNORECASE)
DELIMITERS = "\t;|,"
_HEAD_ROWS = 20
_BLANK = f' \r\n"{DELIMITERS}'
_FORMULA = re.compile(r"'*(?![-+]?[\d.]+$)\s*[-+=@]")


def path_cell(path: str) -> str:
    """With "./" before it, a path is still the same path, and no reader strips its first space."""
    return f"./{path}" if _FORMULA.match(path) or path[:1].isspace() else path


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


def is_filler(cell: str) -> bool:
    """What a row of units has in a column of text."""
    return bool(_FILLER.fullmatch(cell.strip()))


def not_utf_8(path: Path) -> HomelearnError:
    return HomelearnError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")


class Record(NamedTuple):
    line: int
    """Its first, counted from 1."""
    cells: list[str]
    lines: int = 1
    """A quoted cell may run over several."""


@dataclass(frozen=True)
class CsvLayout:
    """A file's delimiter, and where its table starts after any title lines."""

    path: Path
    delimiter: str
    skips_spaces: bool
    first_line: int
    head: list[list[str]]
    """The table's first rows, with their cells stripped."""

    @classmethod
    def find(
        cls,
        path: Path,
        lines: Callable[[], Iterable[str]],
        find_start: Callable[[list[list[str]]], int | None],
        skips_spaces: bool = True,
    ) -> Self | None:
        """`find_start` gets the first rows, split by each delimiter, until it knows one's start."""
        for delimiter in DELIMITERS:
            reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=skips_spaces)
            # With the wrong delimiter, a wide row is one cell that is too long.
            with suppress(csv.Error):
                records = list(islice(_records(reader, 1), _HEAD_ROWS))
                if not records:
                    raise HomelearnError(f"{path} holds no table: it is empty.")
                head = [[cell.strip() for cell in record.cells] for record in records]
                start = find_start(head)
                if start is not None:
                    return cls(path, delimiter, skips_spaces, records[start].line, head[start:])
        return None

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """From the table's first row on, each as wide as that."""
        reader = csv.reader(
            islice(lines, self.first_line - 1, None),
            delimiter=self.delimiter,
            skipinitialspace=self.skips_spaces,
            strict=True,
        )
        width = len(self.head[0])
        next_line = self.first_line
        try:
            for record in _records(reader, self.first_line):
                if len(record.cells) != width:
                    self._fit(record, width)
                next_line = record.line + record.lines
                yield record
        except csv.Error as error:
            raise HomelearnError(
                f"{self.path}, line {next_line}: a quotation mark is out of place ({error})."
            ) from error

    def spans(self, lines: Iterable[str]) -> list[range]:
        """The line numbers of each record, at a small part of the cost of splitting wide rows."""
        records = self.records(map(_abridged, lines))
        return [range(record.line, record.line + record.lines) for record in records]

    def records_at(self, lines: Iterable[str], spans: Iterable[range]) -> Iterator[Record]:
        wanted = set(chain.from_iterable(spans))
        return self.records(line if n in wanted else "" for n, line in enumerate(lines, 1))

    def _fit(self, record: Record, width: int) -> None:
        cells = record.cells
        if any(cell.strip() for cell in cells[width:]):
            raise HomelearnError(
                f"{self.path}, line {record.line}: {len(cells)} cells under a header of {width}. "
                "Give each column a header, and put a cell that holds the separator in quotation "
                "marks."
            )
        del cells[width:]
        cells += [""] * (width - len(cells))


def _abridged(line: str) -> str:
    """Where a record ends, and whether it is blank, depend on no more of a line than this."""
    end = line.rfind('"') + 2
    return line[:end] + line[end:].lstrip(_BLANK)[:1]


def _records(reader: _csv.Reader, first_line: int) -> Iterator[Record]:
    """Without the rows that hold nothing, whatever their delimiter."""
    lines_read = 0
    for cells in reader:
        if any(cell.strip(_BLANK) for cell in cells):
            yield Record(first_line + lines_read, cells, reader.line_num - lines_read)
        lines_read = reader.line_num
