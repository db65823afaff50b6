"""Parquet files as the Hugging Face hub stores images: encoded bytes in a column."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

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
    columns = [str(field.name) for field in schema if _holds_bytes(field.type)]
    for name in ("image", "img"):
        if name in columns:
            return name
    return columns[0] if columns else None


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in (pa.binary(), pa.large_binary())


def parquet_source(root: Path, files: Sequence[str]) -> Source:
    names: list[str] = []
    labels: list[str | None] = []
    splits: list[Split] = []
    for name in files:
        file_labels = _labels(root / name)
        count = len(file_labels)
        names += [f"{name}#{row}" for row in range(count)]
        labels += file_labels
        splits += [_split_of(name)] * count

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        start = 0
        for name in files:
            column = image_column(root / name)
            with pq.ParquetFile(root / name, buffer_size=_READ_BUFFER_BYTES) as file:
                for group in range(file.num_row_groups):
                    stop = start + file.metadata.row_group(group).num_rows
                    inside = indices[bisect_left(indices, start) : bisect_left(indices, stop)]
                    rows = {index - start for index in inside}
                    if rows:
                        with _damage_named(root / name):
                            yield from _cells(root, file, group, column, rows)
                    start = stop

    return Source(
        description=str(root / files[0]) if len(files) == 1 else str(root),
        names=names,
        labels=labels,
        splits=trainable(splits),
        fetch=fetch,
        files=lambda: [root / name for name in files],
    )


def _split_of(name: str) -> Split:
    """By the last word in the file's path that names a split."""
    for word in reversed(re.findall("[a-z]+", name.lower())):
        if word in SPLIT_NAMES:
            return SPLIT_NAMES[word]
    return "other"


def _cells(
    root: Path, file: pq.ParquetFile, group: int, column: str | None, wanted: set[int]
) -> Iterator[object]:
    batches = file.iter_batches(_ROWS_AT_ONCE, row_groups=[group], columns=[column])
    cells = (cell for batch in batches for cell in batch.column(0))
    for row, cell in enumerate(cells):
        if row in wanted:
            yield _item_in(cell.as_py(), root)


def _item_in(cell: bytes | dict[str, Any] | None, root: Path) -> object:
    """What `decode` takes. A cell without an image is an empty file."""
    if not isinstance(cell, dict):
        return cell or b""
    if cell["bytes"]:
        return cell["bytes"]
    if cell.get("path"):
        return root / cell["path"]
    return b""


def _labels(path: Path) -> list[str | None]:
    with _damage_named(path), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        column = next((name for name in _LABEL_COLUMNS if name in schema.names), None)
        if column is None or pa.types.is_nested(schema.field(column).type):
            return [None] * int(file.metadata.num_rows)
        values = file.read([column]).column(0).to_pylist()
    classes = dict(enumerate(_class_names(schema, column)))
    return [label_text(classes.get(value, value)) for value in values]


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    """The hub stores labels as numbers, and their names in the schema's metadata."""
    metadata = schema.metadata or {}
    description = json.loads(metadata.get(b"huggingface", "{}"))
    features = description.get("info", {}).get("features", {})
    names: list[str] = features.get(column, {}).get("names", [])
    return names
