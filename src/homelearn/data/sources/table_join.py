"""Joining a label table's rows to images, by path and never by position."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.labels.spellings import joined_spellings
from homelearn.data.sources.label_table import Row
from homelearn.data.sources.source import Source, Split, trainable
from homelearn.errors import HomelearnError

TILE_PLACE = re.compile(r"#x=\d+,y=\d+$")


class Finder:
    """Finds the images that a cell names."""

    def __init__(self, names: Sequence[str], root: Path | None) -> None:
        self._names = names
        self._exact = set(names)
        self._bases = (
            [base.as_posix() for base in (root.absolute(), root.resolve())] if root else []
        )

    def exact(self, cell: str, folder: str = "") -> str | None:
        path = self._relative(cell)
        return next((each for each in (folder + path, cell, path) if each in self._exact), None)

    def matches(self, cell: str, folder: str = "") -> list[str]:
        """The image at that path, or else those whose path ends so, with or without its suffix."""
        if name := self.exact(cell, folder):
            return [name]
        folded = _fold(path := self._relative(cell))
        last = posixpath.basename(folded)
        stems = (last, posixpath.splitext(last)[0])
        near = {n for stem in stems for n in self._by_stem.get(stem, ()) if n.startswith(folder)}
        same = [name for name in near if unicodedata.normalize("NFC", name) == folder + path]
        return same or sorted(
            name
            for name in near
            for form in {_fold(name), posixpath.splitext(_fold(name))[0]}
            if f"/{form}".endswith(f"/{folded}")
        )

    def one(self, row: Row) -> str | None:
        """For a row that names a tile of an image that is not yet tiled, the tile's name."""
        matches = self.matches(row.path, row.folder)
        place = TILE_PLACE.search(row.path)
        if not matches and place:
            matches = [n + place[0] for n in self.matches(row.path[: place.start()], row.folder)]
        if len(matches) > 1:
            raise HomelearnError(
                f"{row.table}, line {row.line}: '{some_of([row.path])}' could be any of "
                f"{some_of(matches)}. Give its path from the table's folder."
            )
        return matches[0] if matches else None

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for name in self._names:
            by_stem[posixpath.splitext(posixpath.basename(_fold(name)))[0]].append(name)
        return by_stem

    def _relative(self, cell: str) -> str:
        path = posixpath.normpath(cell.replace("\\", "/"))
        for base in self._bases if Path(path).is_absolute() else ():
            path = path.removeprefix(base.rstrip("/") + "/")
        return path


def joined(source: Source, table_rows: Sequence[Row], alone: bool = False) -> Source:
    """The source with the rows' labels, splits and groups.

    Images without a row have no label, and are still trained on. Unless the table stands `alone`,
    they keep that of their folder where the table lies elsewhere, or has no label at all.
    """
    rows, flaw = _rows_by_image(source, table_rows)
    tables = some_of(sorted({row.table for row in table_rows}))
    found = [rows.get(name) for name in source.names]
    has_labels = any(row.has_label_column if alone else row.label for row in table_rows)
    covered = tuple({row.folder for row in table_rows}) if has_labels else ()
    tiles = {k: row.label for k, row in rows.items() if row.label and TILE_PLACE.search(k)}
    without = [name for name in source.names if name not in rows and name.startswith(covered)]
    if without and not (alone or tiles):
        log.warning(
            f"{len(without)} images have no row in {tables}, and so no label: {some_of(without)}"
        )

    labels = [
        (row.label if row else None) if name.startswith(covered) else own
        for name, row, own in zip(source.names, found, source.labels, strict=True)
    ]
    splits: list[Split] = [
        row.split if row and row.split else own
        for row, own in zip(found, source.splits, strict=True)
    ]
    groups = [row.group if row else None for row in found]
    _report_divided_groups(groups, splits)
    rules = source.rules[:-1] if "" in covered else source.rules
    return replace(
        source,
        labels=joined_spellings(labels),
        splits=trainable(splits),
        groups=groups if any(groups) else source.groups,
        rules=[*rules, f"Rows of {tables} are joined to the images by path."],
        label_flaw=flaw,
    )


def _rows_by_image(source: Source, table_rows: Sequence[Row]) -> tuple[dict[str, Row], str]:
    """And the first disagreement between rows, if there is one."""
    finder = Finder(source.names, source.root)
    table = table_rows[0].table
    rows: dict[str, Row] = {}
    missing = []
    repeated = []
    flaw = ""
    for row in table_rows:
        if (name := finder.one(row)) is None:
            missing.append(f"{row.path} (line {row.line})")
            continue
        earlier = rows.setdefault(name, row)
        if (row.label, row.split, row.group) != (earlier.label, earlier.split, earlier.group):
            lines = f"lines {earlier.line} and {row.line}"
            flaw = flaw or f"{row.table}: {lines} disagree about {some_of([name])}."
            rows[name] = replace(earlier, label=None)
        elif earlier is not row:
            repeated.append(f"{row.path} (line {row.line})")
    if not rows:
        raise HomelearnError(
            f"No row of {table} names an image of {source.description}: {some_of(missing, 3)}."
        )
    if missing:
        log.warning(f"{len(missing)} rows of {table} name a missing image: {some_of(missing)}")
    if repeated:
        log.warning(f"{len(repeated)} duplicate rows of {table} count once: {some_of(repeated)}")
    if flaw:
        log.warning(flaw)
    return rows, flaw


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _report_divided_groups(groups: Sequence[str | None], splits: Sequence[Split]) -> None:
    pairs = set(zip(groups, splits, strict=True))
    divided = sorted({g for g, split in pairs if g and split != "train" and (g, "train") in pairs})
    if divided:
        log.warning(f"These groups lie on both sides of the split: {some_of(divided)}")
