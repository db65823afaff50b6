"""Joining a label table's rows to image files, by path and never by position."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.sources.folders import folder_source, shared_folder
from homelearn.data.sources.label_table import Row, read_label_table
from homelearn.data.sources.source import Source, Split, trainable
from homelearn.errors import HomelearnError


def table_source(table: Path, images: Sequence[str], whole_folder: bool) -> Source:
    """`images` lie under the table's folder.

    All are taken with `whole_folder`; otherwise, those in the folder that the rows point into.
    Images without a row have no label, and are still trained on.
    """
    rows = _rows_by_image(table, images)
    if not whole_folder:
        inside = shared_folder(list(rows))
        images = [name for name in images if name.startswith(inside)]
    if len(rows) < len(images):
        without = [name for name in images if name not in rows]
        log.warning(
            f"{len(without)} images have no row in {table}, and so no label: {some_of(without)}"
        )

    source = folder_source(table.parent, images)
    joined = [rows.get(name) for name in images]
    splits: list[Split] = [
        row.split if row and row.split else own
        for row, own in zip(joined, source.splits, strict=True)
    ]
    groups = [row.group if row else None for row in joined]
    _report_divided_groups(groups, splits)
    has_labels = any(row.label for row in rows.values())
    return replace(
        source,
        description=str(table),
        table=table,
        labels=[row.label if row else None for row in joined] if has_labels else source.labels,
        splits=trainable(splits),
        groups=groups if any(groups) else None,
    )


def _rows_by_image(table: Path, images: Sequence[str]) -> dict[str, Row]:
    by_stem: dict[str, list[str]] = defaultdict(list)
    for name in images:
        by_stem[posixpath.splitext(posixpath.basename(_fold(name)))[0]].append(name)

    rows: dict[str, Row] = {}
    missing, repeated = [], []
    for row in read_label_table(table):
        matches = _matches(row.path, table.parent, by_stem)
        if len(matches) > 1:
            raise HomelearnError(
                f"{table}, line {row.line}: '{some_of([row.path])}' could be any of "
                f"{some_of(matches)}. Give its path from the table's folder."
            )
        if not matches:
            missing.append(f"{row.path} (line {row.line})")
            continue
        earlier = rows.setdefault(matches[0], row)
        if replace(row, line=earlier.line, path=earlier.path) != earlier:
            raise HomelearnError(
                f"{table}: lines {earlier.line} and {row.line} disagree about {some_of(matches)}."
            )
        if earlier is not row:
            repeated.append(f"{row.path} (line {row.line})")
    if not rows:
        raise HomelearnError(
            f"No row of {table} names an image under {table.parent}: {some_of(missing, 3)}."
        )
    if missing:
        log.warning(f"{len(missing)} rows of {table} name a missing image: {some_of(missing)}")
    if repeated:
        log.warning(f"{len(repeated)} duplicate rows of {table} count once: {some_of(repeated)}")
    return rows


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _matches(cell: str, root: Path, by_stem: dict[str, list[str]]) -> list[str]:
    """The image at that path, or else those whose path ends so, with or without its extension."""
    path = posixpath.normpath(cell.replace("\\", "/"))
    if Path(path).is_absolute():
        for base in (root.absolute(), root.resolve()):
            path = path.removeprefix(base.as_posix().rstrip("/") + "/")
    folded = _fold(path)
    last = posixpath.basename(folded)
    candidates = {*by_stem.get(last, ()), *by_stem.get(posixpath.splitext(last)[0], ())}
    exact = [name for name in candidates if unicodedata.normalize("NFC", name) == path]
    return exact or sorted(
        name
        for name in candidates
        for form in (_fold(name), posixpath.splitext(_fold(name))[0])
        if f"/{form}".endswith(f"/{folded}")
    )


def _report_divided_groups(groups: Sequence[str | None], splits: Sequence[Split]) -> None:
    pairs = set(zip(groups, splits, strict=True))
    divided = sorted({g for g, split in pairs if g and split != "train" and (g, "train") in pairs})
    if divided:
        log.warning(f"Groups on both sides of the split flatter the scores: {some_of(divided)}")
