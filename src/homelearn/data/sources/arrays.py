"""Images in arrays: `.npy`, `.npz`, HDF5, and whatever Python code passes in."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.array_files import DAMAGE, numpy_arrays
from homelearn.data.sources.source import SPLIT_NAMES, Source, Split, trainable
from homelearn.errors import HomelearnError, explained

_IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "arr_0")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr_1")
_BYTES_A_READ = 2**22
_MOST_BYTES_A_READ = 2**30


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
            labels += [None] * count if part.labels is None else _texts(part.labels, count)
        except ValueError as error:
            log.warning(flaw := f"{description} has {count} images, but {error}.")
            labels += [None] * count
        splits += [part.split] * count
    starts = [0, *accumulate(len(part.images) for part in parts)]

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        for index in indices:
            number = bisect_right(starts, index) - 1
            item = parts[number].images[index - starts[number]]
            if isinstance(item, Mapping):
                item = next((item[key] for key in ("img", *_IMAGE_KEYS) if key in item), item)
            yield item[0] if isinstance(item, tuple | list) and not _is_row(item[0]) else item

    source = Source(description, names, labels, trainable(splits), fetch, label_flaw=flaw)
    return replace(source, files=lambda: files) if files else source


def numpy_source(path: Path) -> Source:
    with explained(f"{path} is damaged, or holds objects rather than numbers", *DAMAGE):
        return parts_source(str(path), _named_parts(path, numpy_arrays(path)), [path])


def hdf5_source(path: Path) -> Source:
    import h5py

    arrays: dict[str, Callable[[], Any]] = {}

    def note(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            arrays[name.replace("/", "_")] = lambda: _Blocks(node) if node.ndim > 2 else node[()]

    with explained(f"{path} is damaged, or is not HDF5", OSError):
        h5py.File(path, "r").visititems(note)
        return parts_source(str(path), _named_parts(path, arrays), [path])


class _Blocks:
    """An HDF5 array, read several images at a time: each read has a cost, and chunks are whole."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape = dataset.shape
        self.ndim = dataset.ndim
        chunk = dataset.chunks[0] if dataset.chunks else 1
        image_bytes = max(1, dataset.nbytes // max(1, len(dataset)))
        self._step = chunk * max(1, min(64, _BYTES_A_READ // image_bytes) // chunk)
        if self._step * image_bytes > _MOST_BYTES_A_READ:
            raise HomelearnError(
                f"{dataset.file.filename} has images or chunks over the limit of 1 GiB."
            )
        self._block: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        start = index - index % self._step
        block = self._block
        if block[0] != start:
            block = self._block = start, self._dataset[start : start + self._step]
        return block[1][index - start].copy()


def _named_parts(path: Path, arrays: Mapping[str, Callable[[], Any]]) -> list[Part]:
    keys = {key.lower(): key for key in arrays}

    def find(names: Sequence[str], split: str = "") -> Any:
        forms = [f for n in names for f in ((f"{n}_{split}", f"{split}_{n}") if split else (n,))]
        return next((arrays[keys[form]]() for form in forms if form in keys), None)

    parts = [
        Part(images, find(_LABEL_KEYS, name), split)
        for name, split in [*SPLIT_NAMES.items(), ("", SPLIT_NAMES["train"])]
        if (images := find(_IMAGE_KEYS, name)) is not None
    ]
    if not parts and len(keys) == 1:
        return [Part(find(list(keys)))]
    if not parts:
        raise HomelearnError(f"{path} has no array named 'images', only {some_of(list(arrays))}.")
    return parts


def _is_row(item: object) -> bool:
    return isinstance(item, list)


def _check_shape(description: str, images: Any) -> None:
    shape = tuple(getattr(images, "shape", ()))
    one_colour_image = len(shape) == 3 and shape[2] in (1, 3)
    if hasattr(images, "ndim") and (len(shape) not in (3, 4) or one_colour_image):
        raise HomelearnError(
            f"{description} has shape {shape}, not (N, H, W), (N, H, W, C) or (N, C, H, W)."
        )


def _texts(labels: Any, count: int) -> list[str | None]:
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
    if value is None or value in (-1, "") or value != value:
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
