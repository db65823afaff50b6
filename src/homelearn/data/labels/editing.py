"""A label table that is open for a collection's images: read, followed, and changed.

A change touches only its own cells, under a lock, and replaces the file in one step.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from homelearn.core.files import write_whole
from homelearn.core.locks import locked
from homelearn.core.text import some_of
from homelearn.data.labels.editor import TableEditor, record_text
from homelearn.data.labels.joining import Join
from homelearn.data.labels.locating import Located, Locator, Target, Targets
from homelearn.data.labels.new_rows import cells_for
from homelearn.data.labels.options import TableOptions
from homelearn.data.labels.spellings import is_no_label
from homelearn.data.labels.table import SEVERAL_LABELS, LabelTable, read_table
from homelearn.data.sources.source import LabelSource
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.errors import HomelearnError

MOST_LABEL_LENGTH = 200
_PATIENCE_SECONDS = 60

Changes = Mapping[str, str | None]
"""Labels by name, where None takes one away."""
Sources = Mapping[str, LabelSource | None]
"""By name. An image that is not named keeps its source."""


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
        self._lock = threading.RLock()
        self._is_held = False
        self._content: bytes | None = None
        self.current()

    def current(self) -> Join:
        """The same object until the table changes."""
        return self.revised()[1]

    @property
    def located(self) -> Located:
        return self._table, self._targets

    def revised(self) -> tuple[int, Join]:
        with self._lock:
            self._refresh()
            return self.revision, self._join

    def change(self, changes: Changes, sources: Sources | None = None) -> None:
        """It returns once they are on disk."""
        with self.held():
            self._refresh()
            self.check_writable()
            self._write(changes, sources or {})

    @contextmanager
    def held(self) -> Iterator[None]:
        """No other thread or command writes meanwhile."""
        with self._lock:
            if self._is_held:
                yield
                return
            with table_lock(self.path):
                self._is_held = True
                try:
                    yield
                finally:
                    self._is_held = False

    def why_unwritable(self) -> str:
        """Or "", if its kind can be written."""
        if self._table.layout and self._table.columns.label is not None:
            return ""
        return (
            f"Labels cannot be written in {self.path}. "
            "That takes a CSV table with a column named 'label'."
        )

    def check_writable(self) -> None:
        if self.why_unwritable():
            raise HomelearnError(self.why_unwritable())

    def check_removals(self, names: Iterable[str]) -> None:
        labels = self._join.labels
        for name in names:
            image, _ = split_tile_name(name)
            if name not in labels and image in labels and not self._locator.is_whole_image(name):
                raise HomelearnError(
                    f"This tile has the label of its whole image, {some_of([image])}. "
                    f"Give it another, or remove that one in {self.path}."
                )

    def _refresh(self) -> None:
        # The bytes are compared, since two changes within a clock's tick can leave one stamp.
        is_new = self._may_be_new and not (self.path.exists() and self.path.stat().st_size)
        content = self._new_header() if is_new else self.path.read_bytes()
        # A table that was there and has gone must not be begun anew.
        self._may_be_new = is_new
        if content == self._content:
            return
        table = read_table(self.path, content, self._options)
        table, targets = self._locator.located(table, content, self._options)
        join = self._joined(table, targets)
        join.report()
        self._adopt(content, table, targets, join)
        self.outside_edits += 1

    def _joined(self, table: LabelTable, targets: Targets) -> Join:
        join = Join([(table, targets)], self._locator.source, self._options.as_classes)
        join.check_matched()
        if join.flaw:
            raise HomelearnError(join.flaw)
        return join

    def _adopt(self, content: bytes, table: LabelTable, targets: Targets, join: Join) -> None:
        self._content = content
        self._table = table
        self._targets = targets
        self._join = join
        self.revision += 1

    def _write(self, changes: Changes, sources: Sources) -> None:
        assert self._content is not None
        editor = TableEditor(self._table, self._content)
        if any(sources.values()):
            editor.add_source_column()
        targets = dict(self._targets)
        for index, target in self._targets.items():
            if target.name in changes:
                source = sources.get(target.name, self._table.rows[index].source)
                editor.set_label(index, changes[target.name], source)
        new = [name for name, label in changes.items() if label and name not in self._join.rows]
        cells = cells_for(new, self._table, self._locator, self._options.paths_from) if new else []
        for name, cell in zip(new, cells, strict=True):
            targets[len(editor.rows)] = Target(name, is_whole=self._locator.is_whole_image(name))
            editor.append(cell, changes[name], sources.get(name))
        content = editor.content()
        table = editor.table()
        join = self._joined(table, targets)
        write_whole(self.path, content)
        self._may_be_new = False
        self._adopt(content, table, targets, join)

    def _new_header(self) -> bytes:
        delimiter = "\t" if self.path.suffix.lower() == ".tsv" else ","
        titles = {"path": "path", "label": "label"} | self._options.columns
        return record_text(list(titles.values()), delimiter, "\r\n").encode()


def table_lock(path: Path) -> AbstractContextManager[None]:
    """Every writer of a label table holds it."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    lock_file = real.with_name(f".{real.name}.homelearn-lock")
    return locked(lock_file, _PATIENCE_SECONDS, f"Another command is writing {path}.")


def check_label(label: str) -> None:
    if not label.isprintable() or len(label) > MOST_LABEL_LENGTH:
        raise HomelearnError(f"A class's name is one line of up to {MOST_LABEL_LENGTH} letters.")
    if is_no_label(label) or label.startswith(SEVERAL_LABELS):
        raise HomelearnError(f"In a table, {some_of([label])} would not be read as a class.")
