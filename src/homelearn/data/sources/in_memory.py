"""Images that Python code passes in: an array, a sequence, a torch Dataset, or (images, labels)."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from homelearn.data.sources.arrays import Part, parts_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError


def memory_source(data: Any) -> Source:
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
    if isinstance(data, list | tuple) and all(isinstance(item, str | os.PathLike) for item in data):
        names = [str(os.fspath(path)) for path in data]
        return replace(source, names=names, files=lambda: names, root=Path())
    return source


def _targets(dataset: Any) -> Any:
    """Also through torch's Subset and ConcatDataset."""
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):
        targets = _targets(dataset.dataset)
        return None if targets is None else [targets[int(index)] for index in dataset.indices]
    parts = [_targets(part) for part in getattr(dataset, "datasets", ())]
    if any(part is None for part in parts):
        return None
    if parts:
        return [target for part in parts for target in part]
    targets = getattr(dataset, "targets", None)
    return targets if targets is not None and len(targets) == len(dataset) else None


def _are_labels(value: Any, images: Any) -> bool:
    """And not a second image. One-hot labels go with a stack of images, or a list."""
    shape = getattr(value, "shape", None)
    if shape is None:
        return isinstance(value, list)
    if tuple(shape[1:]) in ((), (1,)):
        return True
    is_stack = getattr(images, "ndim", 3) != 2 and hasattr(images, "__len__")
    return len(shape) == 2 and is_stack and len(images) == len(value) and value.max() <= 1
