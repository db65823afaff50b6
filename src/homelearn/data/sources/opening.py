"""Telling what kind of DATA was given."""

import os
from pathlib import Path

from homelearn.data.labels.formats import TABLE_SUFFIXES
from homelearn.data.labels.in_data import Labeller, table_source, with_tables_in
from homelearn.data.labels.options import NO_OPTIONS, TableOptions
from homelearn.data.options import Axes
from homelearn.data.sources.arrays import hdf5_source, numpy_source
from homelearn.data.sources.folders import tree_source, with_sidecar_labels
from homelearn.data.sources.in_memory import memory_source
from homelearn.data.sources.left_out import Reason, report_left_out
from homelearn.data.sources.official import official_source
from homelearn.data.sources.sorting import left_out_for, sort_files
from homelearn.data.sources.source import Source
from homelearn.data.sources.tiles import Memory, tiled
from homelearn.data.sources.trees import (
    ARCHIVE_SUFFIX,
    Tree,
    archive_tree,
    folder_tree,
    list_files,
    shards_tree,
)
from homelearn.errors import HomelearnError, NotImages

_Opened = tuple[Source, Labeller | None]


def open_source(
    data: object,
    tile: int = 0,
    axes: Axes = "auto",
    memory: Memory | None = None,
    table: TableOptions = NO_OPTIONS,
    reports: bool = True,
) -> Source:
    """A path, an array, a sequence of images or paths, a torch Dataset, or (images, labels).

    It `reports` the files that it leaves out, unless the caller will.
    """
    if isinstance(data, Source):
        return data
    labeller = None
    if isinstance(data, str | os.PathLike):
        source, labeller = _from_path(Path(data), table)
    else:
        source = memory_source(data)
    if not len(source):
        raise HomelearnError(f"{source.description} holds no images.")
    if not source.tables:
        table.check_unused(source.description)
    if tile:
        # Whoever hands over images one by one counts on an answer for each.
        source = tiled(source, tile, axes, memory, not isinstance(data, str | os.PathLike))
    if labeller:
        source = labeller(source)
    if reports:
        report_left_out(source.left_out)
    return source


def _from_path(path: Path, table: TableOptions) -> _Opened:
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if path.is_dir():
        return _from_tree(folder_tree(path, list_files(path)), table)
    if ARCHIVE_SUFFIX.search(path.name):
        return _from_tree(archive_tree(path), table)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return table_source(path, table)
    return _from_file(path), None


def _from_file(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return numpy_source(path)
    if suffix in (".h5", ".hdf5", ".hdf"):
        return hdf5_source(path)
    alone = folder_tree(path.parent, [path.name])
    source = _from_parquet(alone) or official_source(alone)
    if source:
        return source
    images, _ = sort_files(alone)
    if images:
        return tree_source(alone, images, {})
    raise NotImages(
        f"{path} is not a folder of images, an archive, a label table (.csv), an array "
        "(.npy, .npz, .h5), or a parquet file with an image column."
    )


def _from_tree(tree: Tree, table: TableOptions) -> _Opened:
    source = official_source(tree) or _from_parquet(tree)
    if source:
        return source, None
    images, left_out = sort_files(tree)
    archives = left_out_for(Reason.ARCHIVE, left_out)
    if archives and not (images or tree.archives):
        return _from_tree(shards_tree(tree.path, archives), table)
    source = tree_source(tree, images, left_out)
    with_sidecars = with_sidecar_labels(source, tree)
    return (with_sidecars, None) if with_sidecars else with_tables_in(source, tree, table)


def _from_parquet(tree: Tree) -> Source | None:
    files = [name for name in tree.names if name.lower().endswith(".parquet")]
    if not files or tree.archives:
        return None
    from homelearn.data.sources.parquet import image_column, parquet_source

    files = [name for name in files if image_column(tree.path / name)]
    return parquet_source(tree.path, files) if files else None
