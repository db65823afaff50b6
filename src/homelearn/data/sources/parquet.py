"""Parquet files as the Hugging Face hub stores images: encoded bytes in a column."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from homelearn.data.sources.arrays import label_text
from homelearn.data.sources.source import SPLIT_NAMES, Source, Split, trainable
from homelearn.errors import explained

_LABEL_COLUMNS = ("label", "labels", "fine_label", "class")
_ROWS_AT_ONCE = 64
_READ_BUFFER_BYTES = 2**20


def _damage_named(path: Path) -> AbstractContextManager[None]:
    return explained(f"{path} cannot be read as parquet", pa.ArrowException, OSError)


def image_column(path: Path) -> str | None:
    with _damage_named(path):
        schema = pq.read_schema(path)
    columns = [
        str(field.name)
        for field in schema
        if field.type in (pa.binary(), pa.large_binary())
        or (pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0)
    ]
    return next((name for name in ("image", "img", *columns) if name in columns), None)


def parquet_source(root: Path, files: Sequence[str]) -> Source:
    names: list[str] = []
    labels: list[str | None] = []
    splits: list[Split] = []
    for name in files:
        own = _labels(root / name)
        words = reversed(re.findall("[a-z]+", name.lower()))
        split: Split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "other")
        names += [f"{name}#{row}" for row in range(len(own))]
        labels += own
        splits += [split] * len(own)

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        start = 0
        for name in files:
            column = image_column(root / name)
            with pq.ParquetFile(root / name, buffer_size=_READ_BUFFER_BYTES) as file:
                for group in range(file.num_row_groups):
                    stop = start + file.metadata.row_group(group).num_rows
                    inside = indices[bisect_left(indices, start) : bisect_left(indices, stop)]
                    if len(inside):
                        with _damage_named(root / name):
                            yield from _cells(
                                root, file, group, column, {i - start for i in inside}
                            )
                    start = stop

    description = str(root / files[0]) if len(files) == 1 else str(root)
    return Source(
        description, names, labels, trainable(splits), fetch, lambda: [root / n for n in files]
    )


def _cells(
    root: Path, file: pq.ParquetFile, group: int, column: str | None, wanted: set[int]
) -> Iterator[object]:
    batches = file.iter_batches(_ROWS_AT_ONCE, row_groups=[group], columns=[column])
    for row, scalar in enumerate(cell for batch in batches for cell in batch.column(0)):
        if row in wanted:
            cell = scalar.as_py()
            if isinstance(cell, dict):
                cell = cell["bytes"] or (root / cell["path"] if cell.get("path") else None)
            yield cell or b""


def _labels(path: Path) -> list[str | None]:
    with _damage_named(path), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        column = next((name for name in _LABEL_COLUMNS if name in schema.names), None)
        if column is None or pa.types.is_nested(schema.field(column).type):
            return [None] * int(file.metadata.num_rows)
        values = file.read([column]).column(0).to_pylist()
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    classes = dict(enumerate(info.get("features", {}).get(column, {}).get("names", [])))
    return [label_text(classes.get(value, value)) for value in values]
