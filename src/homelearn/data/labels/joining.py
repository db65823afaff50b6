"""What label tables say of each image, once their rows are located."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from homelearn.core.messages import log
from homelearn.core.text import counted, some_of
from homelearn.data.csv_files import not_utf_8
from homelearn.data.labels.formats import is_unicode
from homelearn.data.labels.kinds import classes_flaw
from homelearn.data.labels.locating import Located, Target, Targets
from homelearn.data.labels.spellings import Spellings
from homelearn.data.labels.table import LabelTable, Row
from homelearn.data.sources.source import LabelSource, Source, Split, trainable
from homelearn.errors import HomelearnError

# Of two rows for one image. One that was picked is no part of a random sample, even if drawn too.
_PRECEDENCE: list[LabelSource | None] = ["chosen", "random", None, "accepted"]


class Join:
    def __init__(
        self, located: Sequence[Located], source: Source, as_classes: bool = False
    ) -> None:
        """`source` holds the images that the rows were located among."""
        self.tables = [table for table, _ in located]
        self.rows: dict[str, Row] = {}
        """By the name of an image, of a tile, or of a file outside. Repeated rows are merged."""
        self.outside: set[str] = set()
        self.unmatched: list[str] = []
        self.flaw = ""
        """The first disagreement between rows, or why the labels are no classes."""
        self._cells: dict[str, dict[str, str]] = {}
        self._repeated: list[str] = []
        self._moved = ""
        self._description = source.description
        self._spellings = Spellings(row.label for table in self.tables for row in table.rows)
        self.labels: dict[str, str] = {}
        """The class under each name of `rows` that has one."""
        tiles = set(source.names) if source.cut_from else ()
        for table, targets in located:
            self._add(table, targets, tiles)
        for name, row in self.rows.items():
            label = self._spellings.classes[row.label]
            if label:
                self.labels[name] = label
        if not as_classes:
            self.flaw = self.flaw or classes_flaw(self.labels.values(), self._table_names)

    def check_matched(self) -> None:
        if self.unmatched and not self.rows:
            raise HomelearnError(
                f"No row of {self._table_names} names an image of {self._description}: "
                f"{some_of(self.unmatched, 3)}. If they lie in another folder, give --paths-from. "
                "If another column names them, give --path-column."
            )

    def report(self) -> None:
        tables = self._table_names
        if self.unmatched:
            rows = counted(len(self.unmatched), "row")
            log.warning(
                f"Left out {rows} of {tables}, for a missing image: {some_of(self.unmatched)}"
            )
        if self._repeated:
            rows = counted(len(self._repeated), "duplicate row")
            log.warning(f"{tables} has {rows}, which count once: {some_of(self._repeated)}")
        if self._moved:
            log.warning(f"Paths in {tables} were written for another folder: {self._moved}.")
        for table in self.tables:
            _report_unread_labels(table)
        self._spellings.report()

    def label_of(self, name: str, image: str) -> str | None:
        """A tile has its image's label, unless it has its own."""
        return self.labels.get(name) or self.labels.get(image)

    def labels_in(self, source: Source) -> dict[str, str]:
        """`labels`, with that of a whole image of `source` under each of its tiles."""
        if not source.cut_from:
            return self.labels
        pairs = zip(source.names, source.cut_from, strict=True)
        inside = {name: self.label_of(name, image) for name, image in pairs}
        outside = {name: self.labels.get(name) for name in self.outside}
        return {name: label for name, label in (inside | outside).items() if label}

    def applied_to(self, source: Source, folders: tuple[str, ...]) -> Source:
        """With all that the rows say. In `folders`, only the rows give labels."""
        labels = list(source.labels)
        splits = list(source.splits)
        groups = list(source.groups or [None] * len(source))
        sources = list(source.label_sources or [None] * len(source))
        for index, (name, image) in enumerate(zip(source.names, source.image_names, strict=True)):
            if name.startswith(folders) or name in self.labels or image in self.labels:
                labels[index] = self.label_of(name, image)
                labelling = self.rows.get(name if name in self.labels else image)
                sources[index] = labelling.source if labelling else None
            for row in (self.rows.get(image), self.rows.get(name)):
                if row:
                    splits[index] = row.split or splits[index]
                    groups[index] = row.group or groups[index]
        kept_rules = () if "" in folders else source.label_rules
        return replace(
            source,
            labels=labels,
            splits=trainable(splits),
            groups=groups if any(groups) else None,
            label_sources=sources if any(sources) else None,
            columns=self._columns_for(source),
            label_rules=[*kept_rules, *(table.rule for table in self.tables)],
            label_flaw=self.flaw,
            unmatched_rows=self.unmatched,
        )

    def report_gaps(self, source: Source, folders: tuple[str, ...]) -> None:
        """For tables that are a part of the data, and so should cover it."""
        named = {
            image
            for name, image in zip(source.names, source.image_names, strict=True)
            if name in self.rows or image in self.rows
        }
        images = dict.fromkeys(source.image_names)
        without = [image for image in images if image not in named and image.startswith(folders)]
        if without:
            log.warning(
                f"{len(without)} images have no row in {self._table_names}, and so no label: "
                f"{some_of(without)}"
            )
        divided = _divided_groups(source.groups or (), source.splits)
        if divided:
            log.warning(f"These groups lie on both sides of the split: {some_of(divided)}")

    def _columns_for(self, source: Source) -> dict[str, Sequence[str]]:
        columns = dict(source.columns)
        for title, cells in self._cells.items():
            earlier = columns.get(title) or [""] * len(source)
            triples = zip(source.names, source.image_names, earlier, strict=True)
            columns[title] = [
                cells.get(name) or cells.get(image, old) for name, image, old in triples
            ]
        return columns

    def _add(self, table: LabelTable, targets: Targets, tiles: Collection[str]) -> None:
        confidence = table.titles.index("confidence") if table.holds_predictions else None
        others = [
            (column, self._cells.setdefault(title, {}))
            for title, column in table.other_columns.items()
        ]
        for index, row in enumerate(table.rows):
            target = targets.get(index)
            if target is None or not (target.is_whole or _may_be_tile(target, tiles)):
                _check_path(table, row)
                self.unmatched.append(_named(table, row))
                continue
            if target.is_moved and not self._moved:
                self._moved = f"{some_of([row.path])} is taken for {some_of([target.name])}"
            if target.is_outside:
                self.outside.add(target.name)
            for column, cells in others:
                cell = row.record.cells[column].strip()
                if cell:
                    cells.setdefault(target.name, cell)
            if confidence is not None and row.record.cells[confidence] and not row.source:
                row = row._replace(source="accepted")
            earlier = self.rows.setdefault(target.name, row)
            if earlier is not row:
                self.rows[target.name] = self._merged(table, earlier, row, target.name)

    def _merged(self, table: LabelTable, earlier: Row, row: Row, name: str) -> Row:
        """An empty cell says nothing, and so disagrees with none."""
        classes = self._spellings.classes
        if (
            (earlier.source == "accepted") != (row.source == "accepted")
            and earlier.label
            and row.label
        ):
            # A person's label corrects a prediction.
            return row if earlier.source == "accepted" else earlier
        pairs = [
            (classes[earlier.label], classes[row.label]),
            (earlier.split, row.split),
            (earlier.group, row.group),
        ]
        if any(first and second and first != second for first, second in pairs):
            if self.flaw:
                return earlier._replace(label=None)
            lines = f"{table.unit}s {earlier.record.line} and {row.record.line}"
            if not any(earlier.record is each.record for each in table.rows):
                lines = f"{table.unit} {row.record.line} and an earlier table"
            self.flaw = f"{table.path}: {lines} disagree about {some_of([name])}."
            return earlier._replace(label=None)
        self._repeated.append(_named(table, row))
        sources = [each.source for each in (earlier, row) if each.label]
        return earlier._replace(
            label=earlier.label or row.label,
            source=min(sources or [earlier.source, row.source], key=_PRECEDENCE.index),
            split=earlier.split or row.split,
            group=earlier.group or row.group,
        )

    @property
    def _table_names(self) -> str:
        paths: list[Path] = [table.path for table in self.tables]
        return some_of(paths)


def _may_be_tile(target: Target, tiles: Collection[str]) -> bool:
    """A file outside is cut later, as the source was."""
    return bool(tiles) if target.is_outside else target.name in tiles


def _named(table: LabelTable, row: Row) -> str:
    return f"{row.path.strip()} ({table.unit} {row.record.line})"


def _report_unread_labels(table: LabelTable) -> None:
    column = table.columns.label
    if table.columns.unused:
        log.warning(
            f"{table.path} has no known column of labels. If one of "
            f"{some_of(table.columns.unused)} is that, name it with --label-column."
        )
    if column is not None:
        marks = Counter(row.record.cells[column].strip() for row in table.rows if not row.label)
        for mark in filter(None, marks):
            log.warning(f"In {table.path}, {mark} means no label: {counted(marks[mark], 'row')}.")


def _check_path(table: LabelTable, row: Row) -> None:
    """A file's name may hold these. In a path that names none, they show a fault of the table."""
    if not is_unicode(row.path):
        raise not_utf_8(table.path)
    if "\n" in row.path and table.layout and table.layout.delimiter in row.path:
        raise HomelearnError(
            f"{table.where(row)}: a cell runs over several lines. Is a quotation mark open?"
        )


def _divided_groups(groups: Iterable[str | None], splits: Iterable[Split]) -> list[str]:
    pairs = set(zip(groups, splits, strict=False))
    held_out = {group for group, split in pairs if group and split != "train"}
    return sorted(group for group in held_out if (group, "train") in pairs)
