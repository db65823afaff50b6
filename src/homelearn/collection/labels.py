"""LABELS: a table of a collection's images, or labelled data of any kind that lies elsewhere."""

import os
import posixpath
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.collection.images import Collection, ready_collection
from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.finder import real_paths
from homelearn.data.labels.formats import TABLE_SUFFIXES
from homelearn.data.labels.joining import Join
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.layout import read_layout, shared_folder
from homelearn.data.sources.source import Source
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError
from homelearn.tasks.unit_rows import Indices


@dataclass(frozen=True)
class Labels:
    """Nothing is embedded before the labelled rows are first used."""

    collection: Collection
    inside: Source | None = None
    """The collection's source, with the labels of its own images."""
    outside: Collection | None = None
    """Labelled images that were read on their own. Some may be the collection's too."""
    inputs: Sequence[Path] = ()
    unmatched_rows: Sequence[str] = ()

    @cached_property
    def source(self) -> Source:
        """The collection's, with all that the labels say of it."""
        source = self.inside or self.collection.source
        return replace(source, unmatched_rows=self.unmatched_rows)

    @cached_property
    def parts(self) -> list[Collection]:
        """The images that are learned from, if there are any."""
        parts = []
        if len(self.learned_inside):
            parts.append(self.collection.part(self.learned_inside, self.source))
        if self.outside is not None:
            learned = self._learned_among(self.outside, self.outside.source)
            parts.append(self.outside.part(learned, self.outside.source))
        return [part for part in parts if len(part)]

    @cached_property
    def learned_inside(self) -> Indices:
        if self.inside is None:
            return np.empty(0, np.int64)
        return self._learned_among(self.collection, self.inside)

    @property
    def set_aside(self) -> int:
        """The accepted predictions that are not learned from."""
        outside = 0 if self.outside is None else len(self.outside)
        return len(self._labelled_inside) + outside - len(self.rows)

    @property
    def have_no_source(self) -> bool:
        """Of those that are learned from. Ones that were drawn from other images count so too."""
        for part in self.parts:
            sources = set(part.embedded.label_sources or ()) - {None}
            if sources - ({"random"} if part.source is not self.source else set()):
                return False
        return True

    @cached_property
    def rows(self) -> Tensor:
        """Of all the parts in turn."""
        width = len(self.collection.rows.centre)
        rows = [part.rows.raw(slice(None)) for part in self.parts]
        if rows and rows[-1].shape[1] != width:
            raise HomelearnError(
                f"The labelled rows have {rows[-1].shape[1]} features, not {width}."
            )
        return torch.cat([torch.empty(0, width), *rows])

    @cached_property
    def unlabelled(self) -> Indices:
        """The collection's images that are not themselves among the labelled ones."""
        return self._without(self._labelled_inside, self.outside)

    @cached_property
    def unlearned(self) -> Indices:
        """The unlabelled images, and those whose accepted labels are set aside."""
        if not self.set_aside:
            return self.unlabelled
        outside = (part for part in self.parts if part.source is not self.source)
        return self._without(self.learned_inside, next(outside, None))

    def without_random(self) -> Self:
        """Nor with the accepted predictions, which echo them."""
        sources = self.source.label_sources or ()
        if self.inside is None or "random" not in sources:
            return self
        pairs = zip(self.inside.without_accepted().labels, sources, strict=True)
        labels = [None if source == "random" else label for label, source in pairs]
        return replace(self, inside=replace(self.inside, labels=labels))

    def fingerprints(self, indices: Indices) -> NDArray[np.void] | None:
        """For rising indices of `rows`."""
        if self.collection.reader is None:
            return None
        records: list[Any] = []
        start = 0
        for part in self.parts:
            within = indices[(start <= indices) & (indices < start + len(part))] - start
            records.append(part.fingerprints(within))
            start += len(part)
        return np.concatenate(records)

    def _without(self, inside: Indices, outside: Collection | None) -> Indices:
        is_kept = np.ones(len(self.collection), bool)
        is_kept[inside] = False
        if outside is not None:
            identities = set(_identities(outside))
            is_kept &= [identity not in identities for identity in _identities(self.collection)]
        return np.flatnonzero(is_kept)

    def _learned_among(self, collection: Collection, source: Source) -> Indices:
        """Accepted predictions teach only a class that has no other label.

        They add little, and they echo the random labels, which could then not be held out.
        """
        kept = source.without_accepted().labels
        in_source = [
            index
            for index in source.labelled()
            if kept[index] or source.labels[index] not in self._classes_with_other_labels
        ]
        return np.flatnonzero(np.isin(collection.in_source, in_source))

    @cached_property
    def _classes_with_other_labels(self) -> set[str | None]:
        sources = [self.inside, None if self.outside is None else self.outside.source]
        return {label for each in sources if each for label in each.without_accepted().labels}

    @cached_property
    def _labelled_inside(self) -> Indices:
        in_source = self.inside.labelled() if self.inside else []
        return np.flatnonzero(np.isin(self.collection.in_source, in_source))


def open_labels(
    collection: Collection, labelled: object, data: object, options: TableOptions
) -> Labels:
    """`data` is what the collection was opened from."""
    if labelled is None:
        return Labels(collection)
    path = _as_path(labelled)
    if path and not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if are_the_same(labelled, data):
        source = collection.source
        source.labelled()
        return Labels(collection, inside=source, unmatched_rows=source.unmatched_rows)
    if path and path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        return labels_of_table(collection, LabelFile(path, collection.locator, options).current())

    # The options may be about DATA's table, as LABELS need not have one.
    options = replace(options, must_apply=not collection.source.tables)
    if collection.reader:
        source = _with_lone_class(collection.reader.open(labelled, options))
        other = Collection(source, collection.reader)
    elif isinstance(labelled, Embeddings):
        other = ready_collection(labelled, options)
    elif path and path.is_file():
        other = ready_collection(path, options)
    else:
        raise HomelearnError(
            "With ready embeddings, --labelled takes a table, or other embeddings."
        )
    return Labels(
        collection,
        outside=_labelled_part(other),
        inputs=other.source.inputs(),
        unmatched_rows=other.source.unmatched_rows,
    )


def labels_of_table(collection: Collection, join: Join) -> Labels:
    """The table alone gives the labels, unless it has no column for them."""
    (table,) = join.tables
    if table.columns.unused:
        raise HomelearnError(f"{table.path} has no column named 'label'. Give --label-column.")
    folders = ("",) if table.columns.has_labels else ()
    names = [name for name in join.outside if name in join.labels or not folders]
    outside = None
    if names:
        assert collection.reader
        source = collection.reader.open(sorted({split_tile_name(name)[0] for name in names}))
        _report_missing_tiles(names, source)
        source = replace(source, labels=read_layout(source.names).labels)
        outside = _labelled_part(Collection(join.applied_to(source, folders), collection.reader))
    return Labels(
        collection,
        inside=join.applied_to(collection.source, folders),
        outside=outside,
        inputs=[table.path],
        unmatched_rows=join.unmatched,
    )


def options_for_data(options: TableOptions, labelled: object, data: object) -> TableOptions:
    """Beside LABELS, a table of DATA takes only the columns that it has."""
    if labelled is None or are_the_same(labelled, data):
        return options
    return replace(options, paths_from=None, must_apply=False, needs_labels=False)


def are_the_same(labelled: object, data: object) -> bool:
    path = _as_path(labelled)
    return labelled is data or (path is not None and path == _as_path(data))


def _report_missing_tiles(names: list[str], source: Source) -> None:
    missing = sorted(set(names).difference(source.names, source.image_names))
    if missing:
        log.warning(f"Left out, as no tile that shows anything: {some_of(missing)}")


def _as_path(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | os.PathLike) else None


def _labelled_part(collection: Collection) -> Collection | None:
    in_source = collection.source.labelled()
    return collection.only(in_source) if in_source else None


def _with_lone_class(source: Source) -> Source:
    """Elsewhere a lone sub-folder only wraps the data. Here it is the one class."""
    is_list_of_paths = source.root == Path()
    if any(source.labels) or is_list_of_paths:
        return source
    folder = posixpath.basename(shared_folder(source.names).rstrip("/"))
    return replace(source, labels=[folder] * len(source)) if folder else source


def _identities(collection: Collection) -> Sequence[Hashable]:
    """The same for an image however it was reached: through a table, a link or another root."""
    source = collection.source
    names = collection.embedded.paths
    if source.root is None:
        origin = os.path.realpath(source.description) if source.files else id(source.names)
        return [(origin, name) for name in names]
    images = [source.image_names[index] for index in collection.embedded.indices]
    files = real_paths(source.root, images)
    corners = (name.removeprefix(image) for name, image in zip(names, images, strict=True))
    return list(zip(files, corners, strict=True))
