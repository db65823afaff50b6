"""Checking what a command is given, before any work: its counts, and that --out loses nothing."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from homelearn.core.files import PathLike
from homelearn.core.ledger import Ledger
from homelearn.data.csv_files import DELIMITERS
from homelearn.data.labels.columns import NoLabelTable, is_label_title
from homelearn.data.labels.table import read_table
from homelearn.data.sources.sorting import IMAGE_SUFFIXES
from homelearn.errors import HomelearnError


def check_count(count: object, flag: str = "--count") -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise HomelearnError(f"{flag} must be a whole number of 1 or more, not {count!r}.")
    return int(count)


def check_output(
    out: PathLike | None,
    suffixes: Sequence[str],
    inputs: Iterable[Path],
    header: Sequence[str] = (),
) -> None:
    """A table that begins with `header` is an earlier output of the same command."""
    if out is None:
        return
    path = Path(out)
    if path.suffix.lower() not in suffixes:
        raise HomelearnError(f"--out must end in {' or '.join(suffixes)}, and {out} does not.")
    if path.is_dir():
        raise HomelearnError(f"--out must be a file, and {out} is a folder.")
    if not path.exists():
        return
    if any(file.exists() and path.samefile(file) for file in inputs):
        raise HomelearnError(f"{out} is also an input, and would be lost. Choose another --out.")
    if not Ledger(path.parent).vouches_for(path.name) and _may_hold_labels(path, header):
        raise HomelearnError(f"{out} may hold labels, which would be lost. Choose another --out.")


def _may_hold_labels(path: Path, header: Sequence[str]) -> bool:
    if path.suffix.lower() == ".csv":
        return _table_may_hold_labels(path, header)
    names: list[str] = []
    with suppress(ValueError, OSError, zipfile.BadZipFile):
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet as pq

            names = pq.read_schema(path).names
        else:
            with zipfile.ZipFile(path) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
    words = [word for name in names for word in name.lower().split("_")]
    return any(is_label_title(word) or word in ("y", "targets") for word in words)


def _table_may_hold_labels(path: Path, header: Sequence[str]) -> bool:
    """Any table of images may, unless it is an output as we wrote it. So may a damaged one."""
    with path.open(encoding="utf-8", errors="replace") as file:
        first_lines = [file.readline().rstrip(), file.readline().rstrip()]
    titles = first_lines[0].split(",")
    is_embeddings = titles == ["path", *(f"f{index}" for index in range(len(titles) - 1))]
    is_earlier_output = titles == list(header) and "label" not in header
    if is_embeddings or is_earlier_output:
        return False
    try:
        table = read_table(path)
    except NoLabelTable:
        cells = (cell for line in first_lines for cell in re.split(f"[{DELIMITERS}]", line))
        return any(cell.strip('"').lower().endswith(IMAGE_SUFFIXES) for cell in cells)
    except HomelearnError:
        return path.stat().st_size > 0
    return any(row.label or not table.columns.has_labels for row in table.rows)
