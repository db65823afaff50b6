"""A label table's rows: each names an image, and may give its label, split and group."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from homelearn.core.messages import log
from homelearn.core.text import printable, some_of, unused_name
from homelearn.data.csv_files import CsvLayout, Record, from_cell, is_filler, not_utf_8
from homelearn.data.labels.columns import (
    PREDICTION_TITLES,
    Columns,
    NoLabelTable,
    find_columns,
    is_marked,
    plain_title,
)
from homelearn.data.labels.formats import Sheet, is_unicode, read_sheet
from homelearn.data.labels.options import NO_OPTIONS, TableOptions
from homelearn.data.labels.spellings import is_no_label, means_unlabelled
from homelearn.data.sources.source import SPLIT_NAMES, LabelSource, Split
from homelearn.errors import HomelearnError

_CONTROL_CODE = re.compile(r"[\x00-\x08\x0e-\x1f]")
# How Label Studio writes several choices, and boxes or outlines.
SEVERAL_LABELS = ('{"choices"', '[{"', '["')
LABEL_SOURCES: dict[str, LabelSource] = {name: name for name in get_args(LabelSource)}
# As the page exports an image that has no label.
LABEL_SOURCES["predicted"] = "accepted"


class Row(NamedTuple):
    record: Record
    path: str
    """The cell as it stands, since a file's name may hold anything."""
    label: str | None
    split: Split | None
    group: str | None
    source: LabelSource | None = None


@dataclass(frozen=True)
class LabelTable:
    path: Path
    titles: list[str]
    columns: Columns
    rows: list[Row]
    layout: CsvLayout | None
    """Of a CSV file."""
    unit: str
    """What the records' numbers count."""

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.record.line}"

    @property
    def holds_predictions(self) -> bool:
        """Whether `predict` wrote it. Its rows are then accepted, unless they say otherwise."""
        is_ours = set(PREDICTION_TITLES) <= set(self.titles)
        return is_ours and self.columns.label == self.titles.index("class")

    @property
    def other_columns(self) -> dict[str, int]:
        """The user's own, by title."""
        columns = self.columns
        used = {columns.path, columns.label, columns.label_source, *columns.one_hot}
        ours = PREDICTION_TITLES if self.holds_predictions else ()
        others: dict[str, int] = {}
        for index, title in enumerate(self.titles):
            if title and index not in used and title not in ours:
                others[unused_name(title, others)] = index
        return others

    @property
    def rule(self) -> str:
        """How it was read, in words."""
        joining = f"Rows of {self.path} are joined to the images by path"
        if self.columns.label is not None:
            return f"{joining}, with the label under '{self.titles[self.columns.label]}'."
        if self.columns.one_hot:
            return f"{joining}, with a column of 0 and 1 for each class."
        return f"{joining}."


def read_table(
    path: Path,
    content: bytes | None = None,
    options: TableOptions = NO_OPTIONS,
    may_infer: bool = True,
) -> LabelTable:
    """`content` is the file's, if it was read already."""
    sheet = read_sheet(path, path.read_bytes() if content is None else content, options)
    if not sheet.titles:
        raise NoLabelTable(f"{path} holds no table: it is empty.")
    records = _stating_labels(sheet)
    cells = [record.cells for record in records]
    columns = find_columns(path, sheet.titles, cells, options, may_infer)
    rows = []
    if records and _holds_units(records[0].cells, columns):
        log.warning(f"Left out, as units: {sheet.unit} {records.pop(0).line} of {path}")
    for record in records:
        try:
            rows.append(parse_row(record, columns))
        except _BadCell as problem:
            raise HomelearnError(f"{path}, {sheet.unit} {record.line}: {problem}") from None
        except UnicodeError:
            raise not_utf_8(path) from None
    return LabelTable(path, sheet.titles, columns, rows, sheet.layout, sheet.unit)


class _BadCell(Exception):
    pass


def parse_row(record: Record, columns: Columns) -> Row:
    cells = record.cells
    if not cells[columns.path].strip():
        raise _BadCell("the path is empty.")
    split = _text(cells, columns.split).lower()
    if split and split not in SPLIT_NAMES:
        raise _BadCell(f"the split is '{printable(split)}', not train, val or test.")
    label = _marked_class(cells, columns) if columns.one_hot else _label(cells, columns)
    group = _text(cells, columns.group) or None
    source = _text(cells, columns.label_source).lower()
    if source and source not in LABEL_SOURCES:
        raise _BadCell(
            f"the label_source is '{printable(source)}', not chosen, random or accepted. "
            "If that column means something else, rename it."
        )
    path = cells[columns.path]
    return Row(record, path, label, SPLIT_NAMES.get(split), group, LABEL_SOURCES.get(source))


def _stating_labels(sheet: Sheet) -> list[Record]:
    """Without a header that is repeated, and without the rows that say what an image is not."""
    titles = [plain_title(title) for title in sheet.titles]
    records = [
        record
        for record in sheet.records
        if plain_title(record.cells[-1]) != titles[-1]
        or [plain_title(cell) for cell in record.cells] != titles
    ]
    # In Open Images' tables, which CVAT writes too, those have a confidence of 0.
    if {"labelname", "confidence"} <= set(titles):
        confidence = titles.index("confidence")
        return [record for record in records if record.cells[confidence] not in ("0", "0.0")]
    return records


def _holds_units(cells: list[str], columns: Columns) -> bool:
    """Such a row under the header names neither an image nor a class."""
    label = "" if columns.label is None else cells[columns.label]
    return all(is_filler(cell) for cell in (cells[columns.path], label))


def _label(cells: list[str], columns: Columns) -> str | None:
    label = _text(cells, columns.label)
    if _CONTROL_CODE.search(label):
        raise _BadCell(f"the label '{printable(label)}' has a control code.")
    if label.startswith(SEVERAL_LABELS):
        raise _BadCell(f"it has several classes, {printable(label[:80])}. An image takes one.")
    return None if is_no_label(label) else from_cell(label)


def _marked_class(cells: list[str], columns: Columns) -> str | None:
    marked = [name for index, name in columns.one_hot.items() if is_marked(cells[index])]
    if len(marked) > 1:
        raise _BadCell(f"it has several classes, {some_of(marked)}. An image takes one.")
    return marked[0] if marked and not means_unlabelled(marked[0]) else None


def _text(cells: list[str], column: int | None) -> str:
    if column is None:
        return ""
    text = cells[column].strip()
    if "\n" in text or "\r" in text:
        raise _BadCell("a cell runs over several lines. Is a quotation mark open?")
    if not is_unicode(text):
        raise UnicodeError
    return unicodedata.normalize("NFC", text)
