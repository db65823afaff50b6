"""Images in arrays: `.npy`, `.npz`, HDF5, and whatever Python code passes in."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.array_files import DAMAGE, numpy_arrays
from homelearn.data.sources.source import SPLIT_NAMES, Source, Split, trainable
from homelearn.errors import HomelearnError, NotImages, explained

_IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "arr_0")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr_1")
_BYTES_A_READ = 2**22
_MOST_BYTES_A_READ = 2**30
_IMAGES_A_READ = 64

Loaders = Mapping[str, Callable[[], Any]]
"""For the name of each array in a file, a function that gives the array."""


@dataclass(frozen=True)
class Part:
    """Anything with a length and items, such as an array, a list or a torch Dataset."""

    images: Any
    labels: Any = None
    split: Split = "train"


def parts_source(description: str, parts: Sequence[Part], files: Sequence[Path] = ()) -> Source:
    names: list[str] = []
    labels: list[str | None] = []
    splits: list[Split] = []
    flaw = ""
    for part in parts:
        _check_shape(description, part.images)
        count = len(part.images)
        prefix = f"{part.split}/" if len(parts) > 1 else ""
        names += [f"{prefix}{index}" for index in range(count)]
        try:
            labels += _texts(part.labels, count)
        except ValueError as error:
            flaw = f"{description} has {count} images, but {error}."
            log.warning(flaw)
            labels += [None] * count
        splits += [part.split] * count
    starts = [0, *accumulate(len(part.images) for part in parts)]

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        for index in indices:
            part_index = bisect_right(starts, index) - 1
            row = index - starts[part_index]
            yield _image_in(parts[part_index].images[row])

    return Source(
        description=description,
        names=names,
        labels=labels,
        splits=trainable(splits),
        fetch=fetch,
        files=(lambda: files) if files else None,
        label_flaw=flaw,
    )


def numpy_source(path: Path) -> Source:
    with explained(f"{path} is damaged, or holds objects rather than numbers", *DAMAGE):
        return _file_source(path, numpy_arrays(path))


def hdf5_source(path: Path) -> Source:
    import h5py

    loaders: dict[str, Callable[[], Any]] = {}

    def note(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            loaders[name.replace("/", "_")] = partial(_hdf5_array, node)

    with explained(f"{path} is damaged, or is not HDF5", OSError):
        h5py.File(path, "r").visititems(note)
        return _file_source(path, loaders)


def _hdf5_array(dataset: Any) -> Any:
    may_be_images = dataset.ndim > 2
    return _Blocks(dataset) if may_be_images else dataset[()]


class _Blocks:
    """An HDF5 array, read several images at a time: each read has a cost, and chunks are whole."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape = dataset.shape
        self.ndim = dataset.ndim
        chunk_images = dataset.chunks[0] if dataset.chunks else 1
        image_bytes = max(1, dataset.nbytes // max(1, len(dataset)))
        wanted_images = min(_IMAGES_A_READ, _BYTES_A_READ // image_bytes)
        chunks = max(1, wanted_images // chunk_images)
        self._block_images = chunks * chunk_images
        if self._block_images * image_bytes > _MOST_BYTES_A_READ:
            raise HomelearnError(
                f"{dataset.file.filename} has images or chunks over the limit of 1 GiB."
            )
        # The start and the images are one value, so that no thread sees one without the other.
        self._block: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        start = index - index % self._block_images
        loaded_start, images = self._block
        if loaded_start != start:
            images = self._dataset[start : start + self._block_images]
            self._block = (start, images)
        return images[index - start].copy()


def _file_source(path: Path, loaders: Loaders) -> Source:
    """The arrays' names tell the images from the labels, and one split from another."""
    by_lower_case = {name.lower(): load for name, load in loaders.items()}
    split_of_word: dict[str, Split] = {**SPLIT_NAMES, "": "train"}
    parts = []
    for word, split in split_of_word.items():
        images = _first_array(by_lower_case, _IMAGE_KEYS, word)
        if images is not None:
            labels = _first_array(by_lower_case, _LABEL_KEYS, word)
            parts.append(Part(images, labels, split))
    if not parts:
        if len(by_lower_case) != 1:
            names = some_of(list(loaders))
            raise HomelearnError(f"{path} has no array named 'images', only {names}.")
        (load,) = by_lower_case.values()
        parts = [Part(load())]
    return parts_source(str(path), parts, [path])


def _first_array(loaders: Loaders, keys: Sequence[str], split_word: str) -> Any:
    """That of the first key that names one, as in "x_test" or "test_x". None if no key does."""
    for key in keys:
        names = [f"{key}_{split_word}", f"{split_word}_{key}"] if split_word else [key]
        for name in names:
            if name in loaders:
                return loaders[name]()
    return None


def _image_in(item: Any) -> object:
    """A Dataset's item may be a dictionary, or an image with its label."""
    if isinstance(item, Mapping):
        for key in ("img", *_IMAGE_KEYS):
            if key in item:
                item = item[key]
                break
    # A list of lists is itself an image, row by row.
    if isinstance(item, tuple | list) and not isinstance(item[0], list):
        return item[0]
    return item


def _check_shape(description: str, images: Any) -> None:
    shape = tuple(getattr(images, "shape", ()))
    one_colour_image = len(shape) == 3 and shape[2] in (1, 3)
    if hasattr(images, "ndim") and (len(shape) not in (3, 4) or one_colour_image):
        raise NotImages(
            f"{description} has shape {shape}, not (N, H, W), (N, H, W, C) or (N, C, H, W)."
        )


def _texts(labels: Any, count: int) -> list[str | None]:
    if labels is None:
        return [None] * count
    values = np.asarray(labels)
    if values.ndim == 2 and len(values) == count and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all() or values.sum(1).max() > 1:
            raise ValueError(f"labels of shape {values.shape} that are not one-hot")
        values = np.where(values.any(1), values.argmax(1), -1)
    if values.ndim < 1 or values.size != count or len(values) != count:
        raise ValueError(f"labels of shape {values.shape}")
    return [label_text(value) for value in values.reshape(-1).tolist()]


def label_text(value: object) -> str | None:
    """By custom, −1 and NaN mark an image without a label."""
    is_nan = value != value
    if value is None or value in (-1, "") or is_nan:
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
