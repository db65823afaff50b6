"""LABELS: a table of a collection's images, or labelled data of any kind that lies elsewhere."""

import os
import posixpath
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np

from homelearn.collection.images import Collection, ready_collection
from homelearn.collection.labels import Labels, identities
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.formats import TABLE_SUFFIXES
from homelearn.data.labels.joining import Join
from homelearn.data.labels.options import TableOptions
from homelearn.data.labels.spellings import Spellings
from homelearn.data.sources.layout import read_layout, shared_folder
from homelearn.data.sources.source import Source
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError

_ONE_OTHER = "Beside tables of DATA's own images, --labelled takes only one other set."


def open_labels(
    collection: Collection, labelled: object, data: object, options: TableOptions
) -> Labels:
    """`data` is what the collection was opened from."""
    if labelled is None:
        return Labels(collection)
    if _are_several(labelled):
        return _combined(collection, [Path(each) for each in labelled], options)
    path = _as_path(labelled)
    if path and not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if are_the_same(labelled, data):
        source = collection.source
        source.labelled()
        return Labels(collection, inside=source, unmatched_rows=source.unmatched_rows)
    if path and _is_table(path):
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
    for table in join.tables:
        if table.columns.unused:
            raise HomelearnError(f"{table.path} has no column named 'label'. Give --label-column.")
    folders = ("",) if any(table.columns.has_labels for table in join.tables) else ()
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
        inputs=[table.path for table in join.tables],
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


def _are_several(labelled: object) -> TypeGuard[list[PathLike]]:
    """A list of tables and folders, and not one of images."""
    if not isinstance(labelled, list):
        return False
    paths = [_as_path(each) for each in labelled]
    return all(paths) and any(
        path and (path.suffix.lower() in TABLE_SUFFIXES or path.is_dir()) for path in paths
    )


def _combined(collection: Collection, paths: list[Path], options: TableOptions) -> Labels:
    tables = [path for path in paths if _is_table(path)]
    if len(paths) - len(tables) > 1:
        raise HomelearnError(_ONE_OTHER)
    others = [open_labels(collection, path, None, options) for path in paths if path not in tables]
    if not tables:
        return others[0]
    located = [LabelFile(table, collection.locator, options).located for table in tables]
    join = Join(located, collection.source, options.as_classes)
    if join.flaw:
        raise HomelearnError(join.flaw)
    labels = labels_of_table(collection, join)
    outside = [each.outside for each in (labels, *others) if each.outside is not None]
    if len(outside) > 1:
        raise HomelearnError(_ONE_OTHER)
    if not others or not outside or labels.outside is not None:
        return labels
    (other,) = outside
    # An image that a table labels too must not be learned twice.
    twice = set(identities(collection.part(labels.labelled_inside, collection.source)))
    kept = np.flatnonzero([identity not in twice for identity in identities(other)])
    names = [*join.labels.values(), *other.source.labels]
    spellings = Spellings(names).classes
    source = replace(other.source, labels=[spellings[name] for name in other.source.labels])
    inside = replace(labels.source, labels=[spellings[name] for name in labels.source.labels])
    inputs = [*labels.inputs, *other.source.inputs()]
    return replace(labels, inside=inside, outside=other.part(kept, source), inputs=inputs)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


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
