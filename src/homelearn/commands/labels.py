"""LABELS: a table of a collection's images, or labelled data of any kind that lies elsewhere."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from homelearn.commands.collection import Collection
from homelearn.data.sources.label_table import TABLE_SUFFIXES, NoLabelTable, Row, read_label_table
from homelearn.data.sources.layout import shared_folder
from homelearn.data.sources.source import Source
from homelearn.data.sources.table_join import TILE_PLACE, Finder, joined
from homelearn.embeddings.file_source import open_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.tasks.classifier import Classifier, Examples, fit_classifier
from homelearn.tasks.estimate import Estimate
from homelearn.tasks.propagation import MOST_NODES, Pool
from homelearn.tasks.unit_rows import Indices, sample_of


@dataclass(frozen=True)
class Labels:
    collection: Collection
    labelled: Collection | None
    """None where there is no label yet."""
    inputs: list[Path]

    @cached_property
    def unlabelled(self) -> Indices:
        """The collection's places that are not themselves among the labelled images."""
        own = self.collection
        other = self.labelled
        if other is None:
            return np.arange(len(own))
        if other.source.names is own.source.names:
            return np.flatnonzero(~np.isin(own.embedded.indices, other.embedded.indices))
        known = set(_identities(other.source, other.embedded.paths))
        return np.flatnonzero([i not in known for i in _identities(own.source, own.embedded.paths)])

    @cached_property
    def examples(self) -> Examples:
        assert self.labelled
        groups = self.labelled.groups(self.labelled.fingerprints())
        return Examples(self.labelled.rows.raw(slice(None)), self.labelled.embedded.labels, groups)

    def fit(self) -> tuple[Classifier, Estimate]:
        rows = self.examples.rows
        others = self.unlabelled
        if rows.shape[1] != (width := len(self.collection.rows.centre)):
            raise HomelearnError(f"The labelled rows have {rows.shape[1]} features, not {width}.")
        known = rows[sample_of(len(rows), max(MOST_NODES // 2, MOST_NODES - len(others)))]
        drawn = self.collection.rows.raw(others[sample_of(len(others), MOST_NODES - len(known))])
        return fit_classifier(self.examples, Pool(torch.cat([known, drawn])))


def open_labels(collection: Collection, labelled: object, data: object) -> Labels:
    """`data` is what the collection was opened from."""
    path = Path(labelled) if isinstance(labelled, str | os.PathLike) else None
    if labelled is None:
        return Labels(collection, None, [])
    if path and not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    is_table = path is not None and path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
    if labelled is data or (path and isinstance(data, str | os.PathLike) and path == Path(data)):
        found = collection
    elif path and is_table:
        if not (rows := read_label_table(path, may_be_empty=True)):
            return Labels(collection, None, [path])
        found = _from_table(collection, path, rows)
    elif collection.reader:
        found = Collection(_with_lone_class(collection.reader.open(labelled)), collection.reader)
    elif isinstance(labelled, Embeddings) or (path and path.is_file()):
        source, ready = open_embeddings(path or labelled)  # type: ignore[arg-type]
        found = Collection(source, None, ready)
    else:
        raise NoLabelTable("With ready embeddings, --labelled takes a table, or other embeddings.")
    indices = found.source.labelled()
    inputs = [*found.source.inputs(), *([path] if path and is_table else [])]
    return Labels(collection, found.only(indices) if indices else None, inputs)


def _from_table(collection: Collection, table: Path, rows: Sequence[Row]) -> Collection:
    """Its paths lead from its own folder, unless more of them are the collection's."""
    source = collection.source
    reader = collection.reader
    finder = Finder(source.names, source.root)
    files = [TILE_PLACE.sub("", r.path) for r in rows]
    beside = [table.parent / file for file in files if os.path.isfile(table.parent / file)]
    inside = sum(bool(finder.matches(row.path)) for row in rows)
    is_same_folder = source.root is not None and source.root.resolve() == table.parent.resolve()
    if reader and source.tiles and not inside:
        # The rows may name whole files, whose tiles then share the label.
        tiles = [(name, TILE_PLACE.sub("", name)) for name in source.names]
        whole = Finder(sorted({file for _, file in tiles}), source.root)
        row_of = {whole.one(row): row for row in rows}
        if expanded := [replace(row_of[f], path=name) for name, f in tiles if f in row_of]:
            rows = expanded
            inside = len(row_of)
    if reader and len(beside) >= inside and not (is_same_folder and inside == len(rows)):
        try:
            other = reader.open(table)
        except HomelearnError:
            if beside:
                raise
        else:
            is_blank = all(row.has_label_column and not row.label for row in rows)
            return Collection(
                replace(other, labels=[None] * len(other)) if is_blank else other, reader
            )
    return replace(collection, source=joined(source, rows, alone=True))


def _with_lone_class(source: Source) -> Source:
    """Elsewhere a lone sub-folder only wraps the data. Here it is the one class."""
    folder = posixpath.basename(shared_folder(source.names).rstrip("/"))
    is_lone = folder and not any(source.labels) and source.root != Path()
    return replace(source, labels=[folder] * len(source)) if is_lone else source


def _identities(source: Source, names: Sequence[str]) -> Iterator[object]:
    """The same for an image however it was reached: through a table, a link or another root."""
    origin = os.path.realpath(source.description) if source.files else id(source.names)
    folders: dict[str, str] = {}
    for name in names:
        if source.root is None:
            yield origin, name
            continue
        folder, file = os.path.split(os.path.join(source.root, name))
        real = os.path.join(
            folders.get(folder) or folders.setdefault(folder, os.path.realpath(folder)), file
        )
        yield os.path.realpath(real) if os.path.islink(real) else real
