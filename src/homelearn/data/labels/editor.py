"""The lines of a CSV table, of which only those of changed rows are written anew."""

import csv
import io
from dataclasses import replace

from homelearn.data.csv_files import Record, text_cell
from homelearn.data.labels.columns import SOURCE_TITLE, plain_title
from homelearn.data.labels.formats import text_lines
from homelearn.data.labels.table import LabelTable, Row, parse_row
from homelearn.data.sources.source import LabelSource

_BYTE_ORDER_MARK = "\ufeff".encode()


class TableEditor:
    def __init__(self, table: LabelTable, content: bytes) -> None:
        assert table.layout
        self.rows = list(table.rows)
        self._table = table
        self._layout = table.layout
        self._mark = _BYTE_ORDER_MARK if content.startswith(_BYTE_ORDER_MARK) else b""
        self._lines = text_lines(content)
        first = self._lines[0]
        self._newline = first.removeprefix(first.rstrip("\r\n")) or "\n"
        if not self._lines[-1].endswith(("\n", "\r")):
            self._lines[-1] += self._newline

    def add_source_column(self) -> None:
        """As the last, unless there is one. Each line keeps its text before that."""
        table = self._table
        if table.columns.label_source is not None:
            return
        width = len(table.titles)
        delimiter = self._layout.delimiter
        titles = [plain_title(title) for title in table.titles]
        for record in list(self._layout.records(self._lines)):
            # A header may be repeated, where tables were joined.
            is_header = [plain_title(cell) for cell in record.cells] == titles
            last = record.line + record.lines - 2
            lines = self._lines[record.line - 1 : last + 1]
            spaces = self._layout.skips_spaces
            cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=spaces))
            text = self._lines[last].rstrip("\r\n")
            added = delimiter * (width + 1 - len(cells)) + (SOURCE_TITLE if is_header else "")
            self._lines[last] = text + added + self._lines[last].removeprefix(text)
        self.rows = [_widened(row) for row in self.rows]
        self._layout = replace(self._layout, head=[[*table.titles, SOURCE_TITLE]])
        self._table = replace(
            table,
            titles=self._layout.head[0],
            columns=replace(table.columns, label_source=width),
            layout=self._layout,
        )

    def set_label(self, index: int, label: str | None, source: LabelSource | None) -> None:
        record = self.rows[index].record
        self.rows[index] = self._put(record._replace(cells=list(record.cells)), label, source)

    def append(self, path_cell: str, label: str | None, source: LabelSource | None) -> None:
        cells = [""] * len(self._table.titles)
        cells[self._table.columns.path] = path_cell
        self.rows.append(self._put(Record(len(self._lines) + 1, cells), label, source))

    def table(self) -> LabelTable:
        return replace(self._table, rows=self.rows)

    def content(self) -> bytes:
        return self._mark + "".join(self._lines).encode(errors="surrogateescape")

    def _put(self, record: Record, label: str | None, source: LabelSource | None) -> Row:
        columns = self._table.columns
        assert columns.label is not None
        record.cells[columns.label] = text_cell(label or "")
        if columns.label_source is not None:
            record.cells[columns.label_source] = source or ""
        text = record_text(record.cells, self._layout.delimiter, self._newline)
        lines = io.StringIO(text, newline="").readlines()
        self._lines[record.line - 1 : record.line - 1 + record.lines] = lines
        return parse_row(record._replace(lines=len(lines)), columns)


def record_text(cells: list[str], delimiter: str, newline: str) -> str:
    text = io.StringIO()
    # The writer quotes the characters of its own line ending only.
    csv.writer(text, delimiter=delimiter, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n") + newline


def _widened(row: Row) -> Row:
    return row._replace(record=row.record._replace(cells=[*row.record.cells, ""]))
