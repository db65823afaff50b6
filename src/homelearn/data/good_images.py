"""Which images of a source are good parts, and where defects are known to lie."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from homelearn.data.images.decode import decode
from homelearn.data.sources.masks import masks_by_image
from homelearn.data.sources.source import Masks, Source
from homelearn.data.sources.trees import list_files

GOOD_CLASSES = ("good", "ok", "normal", "nominal", "pass")
MASK_FOLDER = "ground_truth"


def is_good(label: str | None) -> bool:
    return label is not None and label.casefold() in GOOD_CLASSES


def good_indices(source: Source) -> list[int]:
    """The training split, or where it has a class of good images, that alone."""
    indices = source.indices("train")
    if any(source.labels):
        source.labelled()
    return [index for index in indices if is_good(source.labels[index])] or indices


def masks_of(source: Source) -> Masks | None:
    """Its own, or those in a folder beside it, as where MVTec's test/ alone was given."""
    if source.masks or source.root in (None, Path()):
        return source.masks
    assert source.root
    folder = source.root.absolute().parent / MASK_FOLDER
    if not folder.is_dir():
        return None

    def fetch(names: Sequence[str]) -> Iterator[object]:
        return (folder / name for name in names)

    return Masks(masks_by_image(list_files(folder), source.names), fetch)


def read_mask(masks: Masks, image: str, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """The union of an image's masks, on an even grid of that shape."""
    union = np.zeros(shape, bool)
    for item in masks.fetch(masks.names[image]):
        samples = decode(item).samples
        # Compression leaves faint values around a mask.
        least = 127 if samples.max() > 127 else 0
        grid = [
            ((np.arange(count) + 0.5) * side / count).astype(int)
            for count, side in zip(shape, samples.shape, strict=False)
        ]
        union |= (samples[np.ix_(*grid)] > least).any(2)
    return union
