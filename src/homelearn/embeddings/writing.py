"""Writing embeddings to a file, a batch at a time, with their labels, splits and groups."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from homelearn.core.files import replacing
from homelearn.core.ledger import file_digest, record_if_allowed
from homelearn.data.csv_files import path_cell, text_cell, write_csv
from homelearn.data.sources.source import Source
from homelearn.embeddings.file_source import source_of_paths
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.stored_rows import ARRAY_NAMES

Rows = NDArray[np.float32]
Batches = Iterable[tuple[list[int], Rows]]
Columns = Mapping[str, Sequence[str | None]]
"""By role, with a cell for each image of the source."""

SUFFIXES = (".npz", ".parquet", ".csv")
_NUMBERS_A_ROW_GROUP = 2**22


def write_embeddings(out: Path, source: Source, batches: Batches, width: int) -> Embeddings:
    """The rows that it returns lie in a temporary file, so memory stays flat in their number."""
    suffix = out.suffix.lower()
    columns = _text_columns(source, is_csv=suffix == ".csv")
    kept: list[int] = []
    with replacing(out) as partial, tempfile.TemporaryFile(dir=partial.parent) as spool:

        def spooled() -> Iterator[tuple[list[int], Rows]]:
            for indices, rows in batches:
                kept.extend(indices)
                spool.write(rows.tobytes())
                yield indices, rows

        if suffix == ".csv":
            _write_csv(partial, columns, spooled(), width)
        elif suffix == ".parquet":
            _write_parquet(partial, columns, spooled(), width)
        else:
            # The archive needs the row count first, which is known only at the end.
            deque(spooled(), maxlen=0)
        spool.flush()
        rows = np.memmap(spool, np.float32, "c", shape=(len(kept), width))
        if suffix == ".npz":
            _write_npz(partial, columns, kept, rows)
        if len(columns) > 1:
            # These labels are copies, so the file may be replaced as long as nobody changes it.
            record_if_allowed(out, file_digest(partial))
    return Embeddings.of(source, kept, rows)


def _text_columns(source: Source, is_csv: bool) -> Columns:
    """Programs take a CSV file's columns by position, so it gets only what its paths lack."""
    implied = _columns_of(source_of_paths(source.names)) if is_csv or source.tables else {}
    columns: dict[str, Sequence[str | None]] = {"path": source.names}
    for role, cells in _columns_of(source).items():
        is_blank = set(cells) == {"train" if role == "split" else None}
        is_implied = cells == implied.get(role)
        is_needless = is_blank or (is_csv and is_implied)
        # A table may also take away what the folders say.
        if not is_needless or (source.tables and not is_implied):
            columns[role] = cells
    return columns


def _columns_of(source: Source) -> dict[str, list[str | None]]:
    groups = source.groups or [None] * len(source)
    columns: dict[str, list[str | None]] = {
        "label": list(source.labels),
        "split": list(source.splits),
        "group": list(groups),
    }
    if source.label_sources:
        columns["label_source"] = list(source.label_sources)
    return columns


def _write_npz(out: Path, columns: Columns, indices: list[int], rows: Rows) -> None:
    arrays: dict[str, Any] = {"embeddings": rows}
    for role, cells in columns.items():
        arrays[ARRAY_NAMES[role]] = np.array([cells[index] or "" for index in indices], dtype=str)
    with out.open("wb") as file:
        np.savez(file, **arrays)


def _write_parquet(out: Path, columns: Columns, batches: Batches, width: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = {"path": pa.string(), "embedding": pa.list_(pa.float32(), width)}
    schema = pa.schema(kinds | dict.fromkeys(columns, pa.string()))
    with pq.ParquetWriter(out, schema, use_dictionary=False) as writer:
        waiting: list[pa.RecordBatch] = []
        for indices, rows in batches:
            arrays = {
                role: [_unicode(cells[index]) for index in indices]
                for role, cells in columns.items()
            }
            arrays["embedding"] = pa.FixedSizeListArray.from_arrays(rows.reshape(-1), width)
            waiting.append(pa.record_batch(arrays, schema))
            if sum(map(len, waiting)) * width >= _NUMBERS_A_ROW_GROUP:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting = []
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))


def _write_csv(out: Path, columns: Columns, batches: Batches, width: int) -> None:
    paths, *others = columns.values()

    def record(index: int, row: list[float]) -> list[str]:
        # Nine digits give back the same float32.
        numbers = [f"{value:.9g}" for value in row]
        texts = [text_cell(cells[index] or "") for cells in others]
        return [path_cell(paths[index] or ""), *numbers, *texts]

    header = ["path", *(f"f{index}" for index in range(width)), *list(columns)[1:]]
    records = (
        record(index, row)
        for indices, rows in batches
        for index, row in zip(indices, rows.tolist(), strict=True)
    )
    write_csv(out, header, records)


def _unicode(text: str | None) -> str | None:
    return text and text.encode(errors="backslashreplace").decode()
