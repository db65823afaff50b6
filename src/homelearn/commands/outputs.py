"""Making sure, before any work, that an --out file loses nothing."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from homelearn.core.files import PathLike
from homelearn.data.sources.label_table import NoLabelTable, read_label_table
from homelearn.data.sources.sorting import IMAGE_SUFFIXES
from homelearn.errors import HomelearnError

_LABEL_NAMES = {"label", "labels", "y", "target", "targets", "class"}


def check_output(
    out: PathLike | None,
    suffixes: Sequence[str],
    inputs: Iterable[Path],
    header: Sequence[str] = (),
) -> None:
    """A table that begins with `header` is an earlier output of the same command."""
    if out is None:
        return
    if (path := Path(out)).suffix.lower() not in suffixes:
        raise HomelearnError(f"--out must end in {' or '.join(suffixes)}, and {out} does not.")
    if path.is_dir():
        raise HomelearnError(f"--out must be a file, and {out} is a folder.")
    if path.exists() and any(file.exists() and path.samefile(file) for file in inputs):
        raise HomelearnError(f"{out} is also an input, and would be lost. Choose another --out.")
    if path.exists() and _may_hold_labels(path, header):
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
    return any(_LABEL_NAMES & set(name.lower().split("_")) for name in names)


def _table_may_hold_labels(path: Path, header: Sequence[str]) -> bool:
    """Any table of images may, unless it is an output as we wrote it. So may a damaged one."""
    with path.open(encoding="utf-8", errors="replace") as file:
        titles = (first_line := file.readline().rstrip()).split(",")
    is_embeddings = titles[1:] == [f"f{place}" for place in range(len(titles) - 1)]
    if titles[0] == "path" and (is_embeddings or (titles == [*header] and "label" not in header)):
        return False
    try:
        return any(row.label or not row.has_label_column for row in read_label_table(path, True))
    except NoLabelTable:
        return any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in re.split("[,;\t]", first_line))
    except HomelearnError:
        return path.stat().st_size > 0
