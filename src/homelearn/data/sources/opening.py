"""Telling what kind of DATA was given."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from homelearn.data.options import Axes
from homelearn.data.sources.arrays import Part, hdf5_source, numpy_source, parts_source
from homelearn.data.sources.folders import IMAGE_SUFFIXES, sort_files, tree_source, with_own_labels
from homelearn.data.sources.label_table import TABLE_SUFFIXES, read_label_table
from homelearn.data.sources.layout import shared_folder
from homelearn.data.sources.official import official_source
from homelearn.data.sources.source import Source
from homelearn.data.sources.table_join import Finder, joined
from homelearn.data.sources.tiles import Memory, tiled
from homelearn.data.sources.trees import (
    ARCHIVE_SUFFIX,
    Tree,
    archive_tree,
    folder_tree,
    list_files,
    shards_tree,
)
from homelearn.errors import HomelearnError


def open_source(
    data: object, tile: int = 0, axes: Axes = "auto", memory: Memory | None = None
) -> Source:
    """A path, an array, a sequence of images or paths, a torch Dataset, or (images, labels)."""
    if isinstance(data, Source):
        source = data
    else:
        is_path = isinstance(data, str | os.PathLike)
        source = _from_path(Path(data)) if is_path else _from_memory(data)  # type: ignore[arg-type]
    if not len(source):
        raise HomelearnError(f"{source.description} holds no images.")
    return tiled(source, tile, axes, memory) if tile and not source.tile else source


def _from_path(path: Path) -> Source:
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if path.is_dir():
        return _from_tree(folder_tree(path, list_files(path)))
    name = path.name.lower()
    alone = folder_tree(path.parent, [path.name])
    if name.endswith(TABLE_SUFFIXES):
        return _from_table(path)
    if name.endswith((".npy", ".npz")):
        return numpy_source(path)
    if name.endswith((".h5", ".hdf5", ".hdf")):
        return hdf5_source(path)
    if ARCHIVE_SUFFIX.search(name):
        return _from_tree(archive_tree(path))
    if source := _from_parquet(alone) or official_source(alone):
        return source
    if name.endswith(IMAGE_SUFFIXES) or sort_files(alone)[0]:
        return tree_source(alone, alone.names, {})
    raise HomelearnError(
        f"{path} is not a folder of images, an archive, a label table (.csv), an array "
        "(.npy, .npz, .h5), or a parquet file with an image column."
    )


def _from_tree(tree: Tree) -> Source:
    if source := official_source(tree) or _from_parquet(tree):
        return source
    images, left_out = sort_files(tree)
    archives = [name for name in left_out if ARCHIVE_SUFFIX.search(name)]
    if archives and not (images or tree.archives):
        return _from_tree(shards_tree(tree.path, archives))
    left_out |= dict.fromkeys(archives, "an archive beside the images")
    return with_own_labels(tree_source(tree, images, left_out), tree)


def _from_table(table: Path) -> Source:
    """Its images are those in the folder that the rows point into."""
    rows = read_label_table(table)
    tree = folder_tree(table.parent, list_files(table.parent))
    images, left_out = sort_files(tree)
    # What a row names is an image, whatever else its path suggests.
    everything = Finder([name for name, why in left_out.items() if "mask" in why], tree.path)
    images = sorted({*images, *filter(None, (everything.exact(row.path) for row in rows))})
    finder = Finder(images, tree.path)
    named = [name for row in rows if (name := finder.one(row))]
    inside = shared_folder(named) if named else ""
    images = [name for name in images if name.startswith(inside)]
    not_left_out = {*images, table.name}
    left_out = {k: v for k, v in left_out.items() if k.startswith(inside) and k not in not_left_out}
    if not images:
        raise HomelearnError(f"No row of {table} names an image under {table.parent}.")
    source = joined(tree_source(tree, images, left_out), rows)
    return replace(source, description=str(table), tables=[table])


def _from_parquet(tree: Tree) -> Source | None:
    files = [name for name in tree.names if name.lower().endswith(".parquet")]
    if not files or tree.archives:
        return None
    from homelearn.data.sources.parquet import image_column, parquet_source

    files = [name for name in files if image_column(tree.path / name)]
    return parquet_source(tree.path, files) if files else None


def _from_memory(data: Any) -> Source:
    labels = None
    if isinstance(data, Image.Image):
        data = [data]
    elif isinstance(data, tuple) and len(data) == 2 and _are_labels(data[1], data[0]):
        data, labels = data
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        labels = _targets(data)
    elif not isinstance(data, Iterable):
        raise HomelearnError(f"Expected a path, an array or a Dataset, got {type(data).__name__}.")
    # Arrays and pandas Series of one axis can only hold paths or images.
    if getattr(data, "ndim", 0) == 1 or not hasattr(data, "__getitem__"):
        data = sorted(data) if isinstance(data, set | frozenset) else list(data)
    source = parts_source("the data in memory", [Part(data, labels)])
    if isinstance(data, list | tuple) and all(isinstance(x, str | os.PathLike) for x in data):
        names = [str(os.fspath(path)) for path in data]
        return replace(source, names=names, files=lambda: names, root=Path())
    return source


def _targets(dataset: Any) -> Any:
    """Also through torch's Subset and ConcatDataset."""
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):
        targets = _targets(dataset.dataset)
        return None if targets is None else [targets[int(index)] for index in dataset.indices]
    if parts := [*map(_targets, getattr(dataset, "datasets", ()))]:
        return None if any(own is None for own in parts) else [t for own in parts for t in own]
    targets = getattr(dataset, "targets", None)
    return targets if targets is not None and len(targets) == len(dataset) else None


def _are_labels(value: Any, images: Any) -> bool:
    """And not a second image. One-hot labels go with a stack of images, or a list."""
    shape = getattr(value, "shape", None)
    if shape is None or tuple(shape[1:]) in ((), (1,)):
        return shape is not None or isinstance(value, list)
    is_stack = getattr(images, "ndim", 3) != 2 and hasattr(images, "__len__")
    return len(shape) == 2 and is_stack and len(images) == len(value) and value.max() <= 1
