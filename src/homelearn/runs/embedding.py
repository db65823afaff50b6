"""Writing every image's embedding to a file, a batch at a time."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from homelearn.data.opening import open_source
from homelearn.data.reading import Skipped
from homelearn.errors import HomelearnError
from homelearn.files import refuse_overwriting, replacing
from homelearn.runs.encoder import load
from homelearn.spreadsheets import path_cell, write_csv

Batches = Iterator[tuple[list[str], NDArray[np.float32]]]

_NUMBERS_A_ROW_GROUP = 2**22


def embed_to_file(run: Path, data: Path, out: Path, device: str = "auto") -> int:
    """Returns the number of rows."""
    if out.suffix.lower() not in _WRITERS:
        raise HomelearnError(f"--out must end in .npz, .parquet or .csv, and {out} does not.")
    encoder, source = load(run, device=device), open_source(data)
    refuse_overwriting(out, source.inputs())
    skipped = Skipped(tolerated=1)
    batches = (
        ([source.names[index] for index in kept], features.numpy())
        for kept, features in encoder.stream(source, range(len(source)), skipped)
    )
    _WRITERS[out.suffix.lower()](out, batches, encoder.features)
    return len(source) - len(skipped.reasons)


def _write_npz(out: Path, batches: Batches, width: int) -> None:
    # The archive needs the row count first, which is known only when every file has been read.
    with (
        replacing(out) as partial,
        partial.open("wb") as file,
        tempfile.TemporaryFile(dir=out.parent) as spool,
    ):
        paths: list[str] = []
        for names, features in batches:
            paths += names
            spool.write(features.tobytes())
        spool.flush()
        embeddings = np.memmap(spool, np.float32, "r", shape=(len(paths), width))
        np.savez(file, embeddings=embeddings, paths=np.array(paths, dtype=str))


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


_WRITERS: dict[str, Callable[[Path, Batches, int], None]] = {
    ".npz": _write_npz,
    ".parquet": _write_parquet,
    ".csv": _write_csv,
}
