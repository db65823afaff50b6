"""Embeddings in a parquet file: a list in each row, or a column for each feature."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from homelearn.core.text import some_of
from homelearn.data.labels.columns import roles_by_title
from homelearn.embeddings.stored_rows import (
    EmbeddingsFile,
    RowChoice,
    UnfitContent,
    as_texts,
    may_be_feature,
    report_no_features,
    without_counters,
)

_READ_BUFFER_BYTES = 2**20
_ROWS_AT_ONCE = 8192


def read_parquet(path: Path, rows: RowChoice) -> EmbeddingsFile:
    with pq.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES) as file:
        schema = file.schema_arrow
        total = file.metadata.num_rows
        roles = {
            role: schema.names[index]
            for role, index in roles_by_title(schema.names).items()
            if not pa.types.is_nested(schema.types[index])
        }
        list_column = _list_column(schema)
        columns = [list_column] if list_column else _feature_columns(schema, [*roles.values()])
        if not columns or not total:
            raise UnfitContent("It has no rows of numbers.")
        width = len(columns)
        if list_column:
            first = next(file.iter_batches(1, columns=columns))
            width = len(first.column(0)[0].as_py() or ())

        wanted = np.arange(total)[rows(total, width)]
        values = np.empty((len(wanted), width), np.float32 if list_column else np.float64)
        start = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
            first_wanted, stop = np.searchsorted(wanted, [start, start + len(batch)])
            if stop > first_wanted:
                taken = batch.take(wanted[first_wanted:stop] - start)
                values[first_wanted:stop] = _lists(taken, width) if list_column else _columns(taken)
            start += len(batch)
        texts = {
            role: as_texts(file.read([name]).column(0).take(wanted).to_pylist())
            for role, name in roles.items()
        }
    if list_column:
        return EmbeddingsFile(values, total, None, texts)
    return without_counters(EmbeddingsFile(values, total, columns, texts))


def _list_column(schema: pa.Schema) -> str | None:
    lists = [f.name for f in schema if _is_number(getattr(f.type, "value_type", pa.null()))]
    lists = [name for name in lists if name.startswith("embedding")] or lists
    if len(lists) > 1:
        raise UnfitContent(f"Several columns could be the embeddings: {some_of(lists)}.")
    return lists[0] if lists else None


def _feature_columns(schema: pa.Schema, with_roles: list[str]) -> list[str]:
    numbers = [field.name for field in schema if _is_number(field.type)]
    others = [name for name in numbers if name in with_roles or not may_be_feature(name)]
    report_no_features(others)
    return [name for name in numbers if name not in others]


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _columns(batch: pa.RecordBatch) -> NDArray[Any]:
    return np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns], 1)


def _lists(batch: pa.RecordBatch, width: int) -> NDArray[Any]:
    if set(batch.column(0).value_lengths().to_pylist()) != {width}:
        raise UnfitContent("The embeddings' rows differ in length.")
    flat: NDArray[Any] = batch.column(0).flatten().to_numpy(zero_copy_only=False)
    return flat.reshape(len(batch), width)
