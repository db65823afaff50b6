"""Images in arrays: `.npy`, `.npz`, and whatever Python code passes in."""

import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from homelearn.core.text import some_of
from homelearn.data.sources.source import SPLIT_NAMES, Source, Split, trainable
from homelearn.errors import HomelearnError, explained

_IMAGE_KEYS = ("images", "image", "imgs", "x", "data", "arr_0")
_LABEL_KEYS = ("labels", "label", "y", "targets", "target", "arr_1")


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
    for part in parts:
        _check_shape(description, part.images)
        count, prefix = len(part.images), f"{part.split}/" if len(parts) > 1 else ""
        names += [f"{prefix}{index}" for index in range(count)]
        labels += [None] * count if part.labels is None else _texts(description, part.labels, count)
        splits += [part.split] * count
    starts = [0, *accumulate(len(part.images) for part in parts)]

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        for index in indices:
            number = bisect_right(starts, index) - 1
            item = parts[number].images[index - starts[number]]
            if isinstance(item, Mapping):
                item = next((item[key] for key in ("img", *_IMAGE_KEYS) if key in item), item)
            yield item[0] if isinstance(item, tuple | list) and not _is_row(item[0]) else item

    return Source(
        description, names, labels, trainable(splits), fetch, (lambda: files) if files else None
    )


def array_file_source(path: Path) -> Source:
    problem = f"{path} is damaged, or holds objects rather than numbers"
    with explained(problem, ValueError, EOFError, zipfile.BadZipFile):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            parts = [Part(loaded)]
        else:
            with loaded:
                parts = _npz_parts(path, loaded)
    return parts_source(str(path), parts, [path])


def _npz_parts(path: Path, archive: Mapping[str, Any]) -> list[Part]:
    keys = {key.lower(): key for key in archive}

    def find(names: Sequence[str], split: str = "") -> Any:
        forms = [f for n in names for f in ((f"{n}_{split}", f"{split}_{n}") if split else (n,))]
        return next((archive[keys[form]] for form in forms if form in keys), None)

    parts = [
        Part(images, find(_LABEL_KEYS, name), split)
        for name, split in [*SPLIT_NAMES.items(), ("", SPLIT_NAMES["train"])]
        if (images := find(_IMAGE_KEYS, name)) is not None
    ]
    if not parts and len(keys) == 1:
        return [Part(find(list(keys)))]
    if not parts:
        raise HomelearnError(f"{path} has no array named 'images', only {some_of(list(archive))}.")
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


def _texts(description: str, labels: Any, count: int) -> list[str | None]:
    values = np.asarray(labels)
    if values.shape not in ((count,), (count, 1)):
        raise HomelearnError(
            f"{description} has {count} images, but labels of shape {values.shape}."
        )
    return [label_text(value) for value in values.reshape(-1).tolist()]


def label_text(value: object) -> str | None:
    """By custom, −1 and NaN mark an image without a label."""
    if value is None or value in (-1, "") or value != value:
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
