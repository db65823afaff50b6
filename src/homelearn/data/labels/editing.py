"""A label table that is open for a collection's images: read, followed, and changed.

A change touches only its own cells, under a lock, and replaces the file in one step.
"""

import csv
import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from homelearn.core.files import write_whole
from homelearn.core.locks import locked
from homelearn.core.text import some_of
from homelearn.data.csv_files import Record, text_cell
from homelearn.data.labels.formats import text_lines
from homelearn.data.labels.joining import Join
from homelearn.data.labels.locating import Locator, Target, Targets
from homelearn.data.labels.new_rows import cells_for
from homelearn.data.labels.options import TableOptions
from homelearn.data.labels.spellings import is_no_label, spelling_key
from homelearn.data.labels.table import SEVERAL_LABELS, LabelTable, parse_row, read_table
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.errors import HomelearnError

MOST_LABEL_LENGTH = 200
_PATIENCE_SECONDS = 60
_BYTE_ORDER_MARK = "\ufeff".encode()


class LabelFile:
    """It reads the file again whenever another program has changed it."""

    def __init__(
        self, path: Path, locator: Locator, options: TableOptions, may_be_new: bool = False
    ) -> None:
        self.path = path
        self.revision = 0
        self.outside_edits = 0
        self._locator = locator
        self._options = options
        self._may_be_new = may_be_new
        self._lock = threading.Lock()
        self._content: bytes | None = None
        self.current()

    def current(self) -> Join:
        """The same object until the table changes."""
        return self.revised()[1]

    def revised(self) -> tuple[int, Join]:
        with self._lock:
            self._refresh()
            return self.revision, self._join

    def change(self, changes: Mapping[str, str | None]) -> dict[str, str | None]:
        """Labels by name, where None takes one away. Gives those before, once these are on disk."""
        with self._editing():
            return self._write(changes)

    def rename(self, label: str, new_label: str) -> dict[str, str | None]:
        """As `change` does, for all that have one class."""
        with self._editing():
            names = [name for name, old in self._join.labels.items() if old == label]
            return self._write(dict.fromkeys(names, new_label))

    def check_writable(self) -> None:
        if self._table.layout is None or self._table.columns.label is None:
            raise HomelearnError(
                f"Labels cannot be written in {self.path}. "
                "That takes a CSV table with a column named 'label'."
            )

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with self._lock, table_lock(self.path):
            self._refresh()
            self.check_writable()
            yield

    def _refresh(self) -> None:
        # The bytes are compared, since two changes within a clock's tick can leave one stamp.
        is_new = self._may_be_new and not (self.path.exists() and self.path.stat().st_size)
        content = self._new_header() if is_new else self.path.read_bytes()
        if content == self._content:
            return
        table = read_table(self.path, content, self._options)
        table, targets = self._locator.located(table, content, self._options)
        join = Join([(table, targets)], self._locator.source)
        join.check_matched()
        if join.flaw:
            raise HomelearnError(join.flaw)
        join.report()
        self._adopt(content, table, targets, join)
        self.outside_edits += 1

    def _adopt(self, content: bytes, table: LabelTable, targets: Targets, join: Join) -> None:
        self._content = content
        self._table = table
        self._targets = targets
        self._join = join
        self.revision += 1

    def _write(self, changes: Mapping[str, str | None]) -> dict[str, str | None]:
        assert self._content is not None
        before = {name: self._join.labels.get(name) for name in changes}
        changes = self._as_classes(changes)
        self._check_removals(changes)
        editor = _Editor(self._table, self._content)
        targets = dict(self._targets)
        for index, target in self._targets.items():
            if target.name in changes:
                editor.set_label(index, changes[target.name])
        new = [name for name, label in changes.items() if label and name not in self._join.rows]
        cells = cells_for(new, self._table, self._locator, self._options.paths_from) if new else []
        for name, cell in zip(new, cells, strict=True):
            targets[len(editor.rows)] = Target(name, is_whole=self._locator.is_whole_image(name))
            editor.append(cell, changes[name])
        content = editor.content()
        write_whole(self.path, content)
        table = replace(self._table, rows=editor.rows)
        self._adopt(content, table, targets, Join([(table, targets)], self._locator.source))
        return before

    def _as_classes(self, changes: Mapping[str, str | None]) -> dict[str, str | None]:
        """Another spelling of a class that stays in use becomes that class's name."""
        staying = {label for name, label in self._join.labels.items() if name not in changes}
        names = {spelling_key(label): label for label in staying}
        classes: dict[str, str | None] = {}
        for name, text in changes.items():
            label = (text or "").strip()
            if label:
                _check_label(label)
            classes[name] = names.setdefault(spelling_key(label), label) or None
        return classes

    def _check_removals(self, changes: Mapping[str, str | None]) -> None:
        labels = self._join.labels
        for name, label in changes.items():
            image, _ = split_tile_name(name)
            is_inherited = name not in labels and image in labels
            if label is None and is_inherited and not self._locator.is_whole_image(name):
                raise HomelearnError(
                    f"This tile has the label of its whole image, {some_of([image])}. "
                    f"Give it another, or remove that one in {self.path}."
                )

    def _new_header(self) -> bytes:
        delimiter = "\t" if self.path.suffix.lower() == ".tsv" else ","
        titles = {"path": "path", "label": "label"} | self._options.columns
        return _record_text(list(titles.values()), delimiter, "\r\n").encode()


def table_lock(path: Path) -> AbstractContextManager[None]:
    """Every writer of a label table holds it."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    lock_file = real.with_name(f".{real.name}.homelearn-lock")
    return locked(lock_file, _PATIENCE_SECONDS, f"Another command is writing {path}.")


class _Editor:
    """The lines of a CSV table, of which only those of changed rows are written anew."""

    def __init__(self, table: LabelTable, content: bytes) -> None:
        assert table.layout
        self.rows = list(table.rows)
        self._table = table
        self._delimiter = table.layout.delimiter
        self._mark = _BYTE_ORDER_MARK if content.startswith(_BYTE_ORDER_MARK) else b""
        self._lines = text_lines(content)
        first = self._lines[0]
        self._newline = first.removeprefix(first.rstrip("\r\n")) or "\n"
        if not self._lines[-1].endswith(("\n", "\r")):
            self._lines[-1] += self._newline

    def set_label(self, index: int, label: str | None) -> None:
        record = self.rows[index].record
        record = self._put(record._replace(cells=list(record.cells)), label)
        self.rows[index] = parse_row(record, self._table.columns)

    def append(self, path_cell: str, label: str | None) -> None:
        cells = [""] * len(self._table.titles)
        cells[self._table.columns.path] = path_cell
        record = self._put(Record(len(self._lines) + 1, cells), label)
        self.rows.append(parse_row(record, self._table.columns))

    def content(self) -> bytes:
        return self._mark + "".join(self._lines).encode(errors="surrogateescape")

    def _put(self, record: Record, label: str | None) -> Record:
        assert self._table.columns.label is not None
        record.cells[self._table.columns.label] = text_cell(label or "")
        text = _record_text(record.cells, self._delimiter, self._newline)
        lines = io.StringIO(text, newline="").readlines()
        self._lines[record.line - 1 : record.line - 1 + record.lines] = lines
        return record._replace(lines=len(lines))


def _record_text(cells: list[str], delimiter: str, newline: str) -> str:
    text = io.StringIO()
    # The writer quotes the characters of its own line ending only.
    csv.writer(text, delimiter=delimiter, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n") + newline


def _check_label(label: str) -> None:
    if not label.isprintable() or len(label) > MOST_LABEL_LENGTH:
        raise HomelearnError(f"A class's name is one line of up to {MOST_LABEL_LENGTH} letters.")
    if is_no_label(label) or label.startswith(SEVERAL_LABELS):
        raise HomelearnError(f"In a table, {some_of([label])} would not be read as a class.")
