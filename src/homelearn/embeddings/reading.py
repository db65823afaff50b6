"""Reading anybody's file of embeddings: all of it, or some rows without holding the rest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.array_files import DAMAGE, numpy_arrays
from homelearn.data.csv_files import CsvTable, from_cell
from homelearn.data.sources.arrays import label_text
from homelearn.data.sources.label_table import find_columns
from homelearn.errors import HomelearnError

SUFFIXES = (".npy", ".npz", ".parquet", ".csv", ".tsv")
_NOT_FEATURES = re.compile(
    r"|unnamed: 0|__index_level_0__|path|file|name|label|class|(.*[ _])?(id|index|idx)"
)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
_TEXT_KEYS = {"path": "paths", "label": "labels", "split": "splits", "group": "groups"}

RowChoice = Callable[[int, int], NDArray[np.int64] | slice]
"""From the numbers of rows and features to the rising places of the wanted rows."""


@dataclass(frozen=True)
class EmbeddingsFile:
    values: NDArray[Any]
    total_rows: int
    columns: Sequence[str] | None
    texts: dict[str, list[str | None]]
    """Any of "path", "label", "split" and "group", for each row."""


def read_embeddings(path: Path, rows: RowChoice = lambda *_: slice(None)) -> EmbeddingsFile:
    readers = dict(zip(SUFFIXES, (_numpy, _numpy, _parquet, _csv, _csv), strict=True))
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if path.suffix.lower() not in readers:
        raise HomelearnError(f"{path} is not a .npy, .npz, .parquet or .csv file of embeddings.")
    try:
        return readers[path.suffix.lower()](path, rows)
    except HomelearnError as error:
        if str(error).startswith(str(path)):
            raise
        raise HomelearnError(f"{path}: {error}") from error
    except DAMAGE as error:
        raise HomelearnError(
            f"{path} is damaged, or does not hold plain numbers: {error}"
        ) from error


def _numpy(path: Path, rows: RowChoice) -> EmbeddingsFile:
    arrays = numpy_arrays(path)
    names = ["embeddings"] if "embeddings" in arrays else list(arrays)
    tables = [array for name in names if (array := arrays[name]()).ndim == 2 or len(names) == 1]
    if len(tables) != 1 or "codes" in names:
        raise HomelearnError(f"Name one 2-D array 'embeddings'. It has {some_of(list(arrays))}.")
    if (table := tables[0]).ndim != 2 or table.dtype.kind not in "biuf":
        raise HomelearnError(
            f"Expected numbers of shape (rows, features), got {table.dtype} of shape {table.shape}."
        )
    wanted = rows(*table.shape)
    texts = {}
    for role, key in _TEXT_KEYS.items() if isinstance(wanted, slice) else ():
        if key in arrays and (own := arrays[key]()).shape != (len(table),):
            raise HomelearnError(f"It has {len(table)} rows, but {key} of shape {own.shape}.")
        if key in arrays:
            texts[role] = _texts(own.tolist())
    return EmbeddingsFile(table[wanted], len(table), None, texts)


def _parquet(path: Path, rows: RowChoice) -> EmbeddingsFile:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def is_number(kind: pa.DataType) -> bool:
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    def numbers(batch: pa.RecordBatch) -> NDArray[Any]:
        if not lists:
            return np.stack([own.to_numpy(zero_copy_only=False) for own in batch.columns], 1)
        if set(batch.column(0).value_lengths().to_pylist()) != {width}:
            raise HomelearnError("The embeddings' rows differ in length.")
        flat: NDArray[Any] = batch.column(0).flatten().to_numpy(zero_copy_only=False)
        return flat.reshape(len(batch), width)

    with pq.ParquetFile(path, buffer_size=2**20) as file:
        schema = file.schema_arrow
        total = file.metadata.num_rows
        lists = [f.name for f in schema if is_number(getattr(f.type, "value_type", pa.null()))]
        lists = [name for name in lists if name.startswith("embedding")] or lists
        if len(lists) > 1:
            raise HomelearnError(f"Several columns could be the embeddings: {some_of(lists)}.")
        columns = lists or [field.name for field in schema if is_number(field.type)]
        if not columns or not total:
            raise HomelearnError("It has no rows of numbers.")
        first = next(file.iter_batches(1, columns=columns))
        width = len(first.column(0)[0].as_py() or ()) if lists else len(columns)
        wanted = np.arange(total)[rows(total, width)]
        values = np.empty((len(wanted), width), np.float32 if lists else np.float64)
        start = done = 0
        for batch in file.iter_batches(8192, columns=columns):
            own = wanted[done : np.searchsorted(wanted, start + len(batch))] - start
            if len(own):
                values[done : done + len(own)] = numbers(batch.take(own))
            start = start + len(batch)
            done = done + len(own)
        texts = {
            role: _texts(file.read([schema.names[place]]).column(0).take(wanted).to_pylist())
            for role, place in find_columns(schema.names).items()
            if not pa.types.is_nested(schema.types[place])
        }
    found = EmbeddingsFile(values, total, None if lists else columns, texts)
    return found if lists else _features_only(found)


def _csv(path: Path, rows: RowChoice) -> EmbeddingsFile:
    if (table := CsvTable.open(path, _first_full_row)) is None:
        raise HomelearnError("It has no rows of 2 numbers or more.")
    cells = [cell for row in table.head for cell in row]
    # Where the comma is the decimal mark, spreadsheets use semicolons, or quote each number.
    has_points = any(re.fullmatch(r"[-+]?[\d,]*\.\d+(e[-+]?\d+)?", c, re.I) for c in cells)
    mark = "." if has_points and table.delimiter == "," else ","

    def number(cell: str) -> float | None:
        try:
            return float(cell.replace(mark, ".").replace("−", "-"))
        except ValueError:
            return None

    first = table.head[0]
    last = table.head[-1]
    has_header = _counts_columns(first) or any(
        a and number(a) is None and number(b) is not None for a, b in zip(first, last, strict=False)
    )
    names = first if has_header else [str(n) for n in range(len(first))]
    body = table.head[has_header:]
    roles = find_columns(first) if has_header else {}
    columns = [
        i
        for i, name in enumerate(names)
        if not _NOT_FEATURES.fullmatch(name.lower())
        and any(number(cell) is not None for row in body for cell in row[i : i + 1])
    ]
    if named := [
        n for n in names if n.lower() not in ("", "path") and _NOT_FEATURES.fullmatch(n.lower())
    ]:
        log.warning(f"Left out, as no features: {some_of(named)}")

    total = table.count() - has_header
    wanted = has_header + np.arange(total)[rows(total, len(columns))]
    values = np.empty((len(wanted), len(columns)))
    texts = {role: list[str]() for role in roles}
    for row, (line, cells) in zip(values, table.rows(set(wanted.tolist())), strict=True):
        if None in (own := [number(cells[i]) for i in columns]):
            column = columns[own.index(None)]
            raise HomelearnError(
                f"Line {line}, column {names[column]!r}: {cells[column]!r} is not a number. "
                "Numbers take one decimal mark, and no other separator or sign."
            )
        if any(_SUMMARY.fullmatch(cell) for cell in cells[:2]):
            raise HomelearnError(f"Line {line} sums up the others, and is no embedding. Delete it.")
        row[:] = own
        for role, place in roles.items():
            cell = cells[place]
            texts[role].append(cell.removeprefix("./") if role == "path" else from_cell(cell))
    found = EmbeddingsFile(
        values, total, [names[i] for i in columns], {k: _texts(v) for k, v in texts.items()}
    )
    found = _features_only(found)
    return found if has_header else replace(found, columns=None)


def _features_only(found: EmbeddingsFile) -> EmbeddingsFile:
    """Without row numbers, ids and labels: whole numbers at either end of a table of fractions."""
    assert found.columns is not None
    head = found.values[:2000]
    names = found.columns
    is_whole = (head == head.round()).all(0) & (head != head[:1]).any(0)
    rises = (np.diff(head, axis=0) > 0).all(0) & (len(head) >= 20)
    at_ends = np.logical_and.accumulate(is_whole) | np.logical_and.accumulate(is_whole[::-1])[::-1]
    is_named = np.array([bool(_NOT_FEATURES.fullmatch(name.lower())) for name in names], bool)
    is_other = is_named | (is_whole & rises) | (at_ends & (2 * is_whole.sum() < len(names)))
    if not is_other.any():
        return found
    others = [f"column {name}" for name, own in zip(names, is_other, strict=True) if own]
    log.warning(f"Left out, as row numbers, ids or labels, and no features: {some_of(others)}")
    kept = np.flatnonzero(~is_other).tolist()
    return replace(found, values=found.values[:, kept], columns=[names[place] for place in kept])


def _texts(values: Sequence[object]) -> list[str | None]:
    return [value if value and isinstance(value, str) else label_text(value) for value in values]


def _first_full_row(rows: list[list[str]]) -> int | None:
    filled = [sum(map(bool, cells)) for cells in rows]
    full = (i for i, count in enumerate(filled) if count > max(filled) // 2)
    return next(full, None) if len(rows[-1]) > 1 else None


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row is a header such as 0, 1, 2, which pandas and spreadsheets write."""
    digits = [int(cell) for cell in cells if cell.isdecimal()]
    counts = digits in (list(range(len(digits))), list(range(1, len(digits) + 1)))
    has_fractions = any(cell[-1:].isdecimal() and not cell.isdecimal() for cell in cells)
    return counts and len(digits) >= 2 and len(cells) > 2 and not has_fractions
