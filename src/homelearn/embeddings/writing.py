"""Writing embeddings to a file, a batch at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from homelearn.core.files import replacing
from homelearn.data.csv_files import path_cell, write_csv
from homelearn.data.sources.source import Source
from homelearn.embeddings.rows import Embeddings

Rows = NDArray[np.float32]
Batches = Iterator[tuple[list[str], Rows]]

SUFFIXES = (".npz", ".parquet", ".csv")
_NUMBERS_A_ROW_GROUP = 2**22


def write_embeddings(
    out: Path, source: Source, batches: Iterable[tuple[list[int], Rows]], width: int
) -> Embeddings:
    """The rows that it returns lie in a temporary file, so memory stays flat in their number."""
    kept: list[int] = []
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=out.parent) as spool:

        def spooled() -> Batches:
            for indices, rows in batches:
                kept.extend(indices)
                spool.write(rows.tobytes())
                yield [source.names[index] for index in indices], rows

        suffix = out.suffix.lower()
        if suffix == ".npz":
            # The archive needs the row count first, which is known only at the end.
            paths = [name for names, _ in spooled() for name in names]
        else:
            (_write_csv if suffix == ".csv" else _write_parquet)(out, spooled(), width)
        spool.flush()
        rows = np.memmap(spool, np.float32, "c", shape=(len(kept), width))
    if suffix == ".npz":
        with replacing(out) as partial, partial.open("wb") as file:
            np.savez(file, embeddings=rows, paths=np.array(paths, dtype=str))
    return Embeddings.of(source, kept, rows)


def _write_parquet(out: Path, batches: Batches, width: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({"path": pa.string(), "embedding": pa.list_(pa.float32(), width)})
    with (
        replacing(out) as partial,
        pq.ParquetWriter(partial, schema, use_dictionary=False) as writer,
    ):
        waiting: list[pa.RecordBatch] = []
        for names, features in batches:
            paths = [name.encode(errors="backslashreplace").decode() for name in names]
            lists = pa.FixedSizeListArray.from_arrays(features.reshape(-1), width)
            waiting.append(pa.record_batch([paths, lists], schema))
            if sum(map(len, waiting)) * width >= _NUMBERS_A_ROW_GROUP:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting = []
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))


def _write_csv(out: Path, batches: Batches, width: int) -> None:
    rows = (
        # Nine digits give back the same float32.
        [path_cell(name), *(f"{value:.9g}" for value in row)]
        for names, features in batches
        for name, row in zip(names, features.tolist(), strict=True)
    )
    write_csv(out, ["path", *(f"f{index}" for index in range(width))], rows)
