"""Which images of a source are good parts, and where defects are known to lie."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.images.decode import decode
from homelearn.data.sources.masks import masks_by_image
from homelearn.data.sources.source import Masks, Source
from homelearn.data.sources.trees import list_files
from homelearn.errors import HomelearnError

GOOD_WORDS = {"good", "ok", "normal", "nominal", "pass"}
NEGATIONS = {"no", "non", "not"}
_DEFECT_WORD = re.compile(r"bad|def(ect.*)?|ng|nok|fail.*|reject.*|anomal.*|abnormal")
MASK_FOLDER = "ground_truth"


def is_good(label: str | None) -> bool:
    words = _words(label or "")
    return bool(words & GOOD_WORDS) and not words & NEGATIONS


def good_indices(source: Source) -> list[int]:
    """The training split, or where it has a class of good images, that alone."""
    indices = source.indices("train")
    classes = sorted({source.labels[index] or "" for index in indices} - {""})
    if not classes:
        return indices
    source.labelled()
    good = [index for index in indices if is_good(source.labels[index])]
    if good:
        if len(good) < len(indices):
            taken = some_of([*filter(is_good, classes)])
            log.warning(f"Only {taken} is taken as good: {len(good)} of {len(indices)} images.")
        return good
    are_verdicts = classes == ["0", "1"] or any(map(is_good, set(source.labels)))
    if are_verdicts or any(_DEFECT_WORD.fullmatch(w) for name in classes for w in _words(name)):
        raise HomelearnError(
            f"The images to fit in {source.description} have the classes {some_of(classes)}. "
            "Give the good ones alone, or call their class good."
        )
    log.warning(f"All these classes are taken as good: {some_of(classes)}.")
    return indices


def _words(label: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", label.casefold()))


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
