"""The user's label table, changed a few cells at a time. All else in it stays as it was."""

import csv
import io
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from homelearn.core.files import write_whole
from homelearn.data.csv_files import CsvTable, path_cell, records, split_record, text_cell
from homelearn.data.labels.spellings import joined_spellings
from homelearn.data.sources.label_table import find_columns, find_header, read_label_table
from homelearn.data.sources.table_join import Finder
from homelearn.errors import HomelearnError

MOST_LABEL_LENGTH = 200
_BYTE_ORDER_MARK = "\ufeff"


class LabelTable:
    """It reads the file again whenever another program has changed it."""

    def __init__(self, path: Path, names: Sequence[str], root: Path | None) -> None:
        if path.suffix.lower() not in (".csv", ".tsv"):
            raise HomelearnError(f"--labels must end in .csv, and {path} does not.")
        self.path = path
        self._finder = Finder(names, root)
        self._lock = threading.Lock()
        self._stamp = object()
        self.revision = 0
        self.outside_edits = 0
        self._labels: dict[str, str] = {}
        self._lines: list[str] = []
        self._lines_of: dict[str, list[int]] = {}
        self.labels()

    def labels(self) -> dict[str, str]:
        """By image name. The dictionary is never changed afterwards."""
        with self._lock:
            self._refresh()
            return self._labels

    def change(self, changes: Mapping[str, str | None]) -> dict[str, str | None]:
        """Gives the labels as they were, once the new ones are on disk. None takes one away."""
        for text in filter(None, changes.values()):
            if not text.isprintable() or len(text) > MOST_LABEL_LENGTH:
                raise HomelearnError(
                    f"A class's name is one line of up to {MOST_LABEL_LENGTH} letters."
                )
        with self._lock:
            self._refresh()
            lines = self._lines.copy()
            added = {}
            for name, label in changes.items():
                if name not in self._lines_of and label:
                    cells = [""] * (self._path_column + 1)
                    cells[-1] = path_cell(self._prefix + name)
                    added[name] = [len(lines)]
                    lines.append(self._record(cells))
                for line in self._lines_of.get(name) or added.get(name, []):
                    lines[line] = self._with_label(lines[line], text_cell(label or ""))
            write_whole(self.path, "".join([self._mark, *lines]).encode(errors="surrogateescape"))
            before = {name: self._labels.get(name) for name in changes}
            self._labels = {k: v for k, v in {**self._labels, **changes}.items() if v}
            self._lines, self._stamp = lines, self._file_stamp()
            self._lines_of |= added
            self.revision += 1
            return before

    def _refresh(self) -> None:
        if (stamp := self._file_stamp()) == self._stamp:
            return
        if stamp and self.path.stat().st_size:
            self._read()
        else:
            self._delimiter = "\t" if self.path.suffix.lower() == ".tsv" else ","
            self._mark = ""
            self._newline = "\r\n"
            self._prefix = ""
            self._path_column = 0
            self._label_column = 1
            self._lines = [self._record(["path", "label"])]
            self._labels = {}
            self._lines_of = {}
        self._stamp = stamp
        self.revision = self.revision + 1
        self.outside_edits = self.outside_edits + 1

    def _read(self) -> None:
        rows = read_label_table(self.path, may_be_empty=True)
        table = CsvTable.open(self.path, find_header)
        assert table
        if "label" not in (columns := find_columns(table.head[0])):
            raise HomelearnError(
                f"{self.path} needs a column named 'label', for the page to write in."
            )
        found = list(records(self.path, table.delimiter, with_blank=True))
        place_of = {number: place for place, (number, _) in enumerate(found)}
        labels = dict[str, str]()
        lines_of = dict[str, list[int]]()
        prefix = ""
        for row, label in zip(rows, joined_spellings([row.label for row in rows]), strict=True):
            # A path leads from the table's own folder, or from the data's.
            beside = self._finder.exact(os.path.abspath(self.path.parent / row.path))
            if (name := beside or self._finder.one(row)) is None:
                continue
            if beside and not prefix and row.path.endswith(name):
                prefix = row.path.removesuffix(name)
            if label and labels.setdefault(name, label) != label:
                raise HomelearnError(f"{self.path}, line {row.line} disagrees with an earlier one.")
            lines_of.setdefault(name, []).append(place_of[row.line])
        if rows and not lines_of:
            raise HomelearnError(f"No row of {self.path} names one of these images.")

        self._newline = "\r\n" if found[0][1].endswith("\r\n") else "\n"
        self._lines = [
            text if text.endswith(("\n", "\r")) else text + self._newline for _, text in found
        ]
        has_mark = self.path.read_bytes().startswith(_BYTE_ORDER_MARK.encode())
        self._mark = _BYTE_ORDER_MARK * has_mark
        self._delimiter = table.delimiter
        self._prefix = prefix
        self._path_column = columns["path"]
        self._label_column = columns["label"]
        self._labels = labels
        self._lines_of = lines_of

    def _with_label(self, record: str, cell: str) -> str:
        cells = split_record(record, self._delimiter, strict=False)
        cells += [""] * (self._label_column + 1 - len(cells))
        cells[self._label_column] = cell
        return self._record(cells)

    def _record(self, cells: Sequence[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator=self._newline).writerow(cells)
        return text.getvalue()

    def _file_stamp(self) -> object:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
