"""The paths under which images are added to a table, so that every row still names its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from homelearn.core.files import PathLike
from homelearn.core.text import some_of
from homelearn.data.csv_files import Record, path_cell
from homelearn.data.labels.locating import Locator, Targets
from homelearn.data.labels.table import LabelTable, Row
from homelearn.errors import HomelearnError

# So many rows tell how a table is read, and are read again within a few milliseconds.
_MOST_ROWS_CHECKED = 200


def cells_for(
    names: Sequence[str], table: LabelTable, locator: Locator, paths_from: PathLike | None
) -> list[str]:
    """In the table's own form if that is safe, or else in one that cannot be misread."""
    sample = replace(table, rows=table.rows[:: 1 + len(table.rows) // _MOST_ROWS_CHECKED])
    before = locator.locate(sample, paths_from)
    expected = {index: target.name for index, target in before.items()}
    expected |= dict(enumerate(names, len(sample.rows)))
    for paths in _forms(names, _prefix(sample, before), table.path, locator):
        cells = [path_cell(path) for path in paths]
        rows = [Row(Record(0, []), cell, None, None, None) for cell in cells]
        with suppress(HomelearnError):
            after = locator.locate(replace(sample, rows=sample.rows + rows), paths_from)
            if {index: target.name for index, target in after.items()} == expected:
                return cells
    raise HomelearnError(
        f"In {table.path}, {some_of(names)} would be taken for other files. Keep the table in "
        "another folder, or give --paths-from."
    )


def _forms(names: Sequence[str], prefix: str, table: Path, locator: Locator) -> Iterator[list[str]]:
    yield [prefix + name for name in names]
    root = locator.source.root
    if root is None:
        # An archive, or a file of embeddings, is read as the folder of its name.
        yield [f"{locator.finder.root_parts[-1]}/{name}" for name in names]
        return
    files = [os.path.join(root.resolve(), name) for name in names]
    if root.resolve().anchor == table.resolve().anchor:
        yield [Path(os.path.relpath(file, table.parent.resolve())).as_posix() for file in files]
    yield files


def _prefix(table: LabelTable, targets: Targets) -> str:
    """What the table's paths have before the images' names."""
    for index, target in targets.items():
        path = table.rows[index].path.strip()
        if not target.is_outside and f"/{path}".replace("\\", "/").endswith(f"/{target.name}"):
            return path[: -len(target.name)].removeprefix("./")
    return ""
