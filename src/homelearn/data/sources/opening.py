"""Telling what kind of DATA was given."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from homelearn.core.text import some_of
from homelearn.data.sources.arrays import Part, array_file_source, parts_source
from homelearn.data.sources.folders import IMAGE_SUFFIXES, folder_source, images_among, list_files
from homelearn.data.sources.official import cifar_archive_source, official_source
from homelearn.data.sources.source import Source
from homelearn.data.sources.table_join import table_source
from homelearn.errors import HomelearnError

TABLE_INSIDE_FOLDER = "labels.csv"


def open_source(data: object) -> Source:
    """A path, an array, a list of images, a torch Dataset, or a pair (images, labels)."""
    if isinstance(data, Source):
        return data
    source = _from_path(Path(data)) if isinstance(data, str | os.PathLike) else _from_memory(data)
    if not len(source):
        raise HomelearnError(f"{source.description} holds no images.")
    return source


def _from_path(path: Path) -> Source:
    if not path.exists():
        raise HomelearnError(f"{path} does not exist.")
    if path.is_dir():
        return _from_folder(path)
    name = path.name.lower()
    if name.endswith((".csv", ".tsv")):
        return table_source(path, images_among(list_files(path.parent)), whole_folder=False)
    if name.endswith((".npy", ".npz")):
        return array_file_source(path)
    if name.endswith((".tar.gz", ".tgz", ".tar")):
        return cifar_archive_source(path)
    if name.endswith(IMAGE_SUFFIXES):
        return folder_source(path.parent, [path.name])
    if source := _from_parquet(path.parent, [path.name]) or official_source(
        path.parent, [path.name]
    ):
        return source
    raise HomelearnError(
        f"{path} is not a folder of images, a label table (.csv), an array (.npy, .npz), "
        "or a parquet file with an image column."
    )


def _from_folder(root: Path) -> Source:
    files = list_files(root)
    images = images_among(files)
    if source := official_source(root, files) or _from_parquet(root, files):
        return source
    if not images:
        found = f" It has only {some_of(files, 3)}." if files else " It is empty."
        raise HomelearnError(f"{root} holds no images.{found}")
    if TABLE_INSIDE_FOLDER in files:
        return table_source(root / TABLE_INSIDE_FOLDER, images, whole_folder=True)
    return folder_source(root, images)


def _from_parquet(root: Path, files: list[str]) -> Source | None:
    files = [name for name in files if name.lower().endswith(".parquet")]
    if not files:
        return None
    from homelearn.data.sources.parquet import image_column, parquet_source

    files = [name for name in files if image_column(root / name)]
    return parquet_source(root, files) if files else None


def _from_memory(data: Any) -> Source:
    labels = None
    if isinstance(data, Image.Image):
        data = [data]
    elif isinstance(data, tuple) and len(data) == 2 and _are_labels(data[1]):
        data, labels = data
    elif not hasattr(data, "__len__") or not hasattr(data, "__getitem__"):
        if not isinstance(data, Iterable):
            raise HomelearnError(
                f"Expected a path, an array or a Dataset, got {type(data).__name__}."
            )
        data = list(data)
    elif len(getattr(data, "targets", ())) == len(data):
        labels = getattr(data, "targets", None)
    source = parts_source("the data in memory", [Part(data, labels)])
    if isinstance(data, list | tuple) and all(isinstance(x, str | os.PathLike) for x in data):
        names = [os.fspath(path) for path in data]
        return replace(source, names=names, files=lambda: data, root=Path())
    return source


def _are_labels(value: Any) -> bool:
    shape = getattr(value, "shape", None)
    return isinstance(value, list) or (shape is not None and tuple(shape[1:]) in ((), (1,)))
