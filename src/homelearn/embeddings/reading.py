"""Reading a seeded sample of the rows of an embeddings file, without holding the rest."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.csv_files import CsvTable
from homelearn.errors import HomelearnError
from homelearn.tasks.audit.auditing import Sample, rows_to_sample, sample_of

# Columns that often hold numbers, and are no features.
_NOT_FEATURES = {
    "",
    "unnamed: 0",
    "__index_level_0__",
    *"index id path file name label class".split(),
}


def read_sample(path: Path, seed: int) -> Sample:
    readers = {".npy": _numpy, ".npz": _numpy, ".parquet": _parquet, ".csv": _csv, ".tsv": _csv}
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if path.suffix.lower() not in readers:
        raise HomelearnError(f"{path} is not a .npy, .npz, .parquet or .csv file of embeddings.")
    try:
        return readers[path.suffix.lower()](path, seed)
    except HomelearnError as error:
        if str(error).startswith(str(path)):
            raise
        raise HomelearnError(f"{path}: {error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise HomelearnError(
            f"{path} is damaged, or does not hold plain numbers: {error}"
        ) from error


def _numpy(path: Path, seed: int) -> Sample:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return sample_of(loaded, seed)
    with loaded:
        names = ["embeddings"] if "embeddings" in loaded else loaded.files
        tables = [array for name in names if (array := loaded[name]).ndim == 2]
        if len(tables) != 1:
            raise HomelearnError(
                f"Name one 2-D array 'embeddings'. It has {some_of(loaded.files)}."
            )
    return sample_of(tables[0], seed)


def _parquet(path: Path, seed: int) -> Sample:
    def is_number(kind: pa.DataType) -> bool:
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    with pq.ParquetFile(path, buffer_size=2**20) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        lists = [f.name for f in schema if is_number(getattr(f.type, "value_type", pa.null()))]
        lists = [name for name in lists if name.startswith("embedding")] or lists
        if len(lists) > 1:
            raise HomelearnError(f"Several columns could be the embeddings: {some_of(lists)}.")
        columns = lists or _features([f.name for f in schema if is_number(f.type)])
        if not columns or not total:
            raise HomelearnError("It has no rows of numbers.")
        parts, start, wanted = [], 0, None
        for batch in file.iter_batches(8192, columns=columns):
            if wanted is None:
                width = len(batch.column(0)[0].as_py() or ()) if lists else len(columns)
                wanted = rows_to_sample(total, width, seed)
            rows = batch.take(wanted[(start <= wanted) & (wanted < start + len(batch))] - start)
            start += len(batch)
            if len(rows):
                cells = [column.to_numpy(zero_copy_only=False) for column in rows.columns]
                parts.append(np.stack(cells[0]) if lists else np.stack(cells, axis=1))
    return Sample(np.concatenate(parts), total, None if lists else columns)


def _features(columns: Sequence[str]) -> list[str]:
    left_out = [name for name in columns if name.lower() in _NOT_FEATURES - {"", "path"}]
    if left_out:
        log.warning(f"Left out, as no features: {some_of(left_out)}")
    return [name for name in columns if name.lower() not in _NOT_FEATURES]


def _csv(path: Path, seed: int) -> Sample:
    if (table := CsvTable.open(path, _first_full_row)) is None:
        raise HomelearnError("It has no rows of 2 numbers or more.")

    def number(cell: str) -> float | None:
        try:
            # Spreadsheets separate by semicolons where the comma is the decimal mark.
            return float(cell if table.delimiter == "," else cell.replace(",", "."))
        except ValueError:
            return None

    first, last = table.head[0], table.head[-1]
    has_header = _counts_columns(first) or any(
        a and number(a) is None and number(b) is not None for a, b in zip(first, last, strict=False)
    )
    names = first if has_header else [str(n) for n in range(len(first))]
    kept, body = set(_features(names)), table.head[has_header:]
    columns = [
        i
        for i, name in enumerate(names)
        if name in kept and any(number(cell) is not None for row in body for cell in row[i : i + 1])
    ]

    total, values = table.count() - has_header, []
    wanted = has_header + rows_to_sample(total, len(columns), seed)
    for line, cells in table.rows(set(wanted.tolist())):
        values.append([number(cells[i]) for i in columns])
        if None in values[-1]:
            column = columns[values[-1].index(None)]
            raise HomelearnError(
                f"Line {line}, column {names[column]!r}: {cells[column]!r} is not a number."
            )
    numbers = np.array(values, dtype=np.float64).reshape(len(values), len(columns))
    return Sample(numbers, total, [names[i] for i in columns] if has_header else None)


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
