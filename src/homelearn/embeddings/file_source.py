"""Ready embeddings as a source without pixels, so that every task takes them too."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from homelearn.data.labels.spellings import joined_spellings
from homelearn.data.sources.layout import read_layout
from homelearn.data.sources.source import SPLIT_NAMES, Source, trainable
from homelearn.embeddings.reading import read_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError


def open_embeddings(given: Path | Embeddings) -> tuple[Source, NDArray[Any]]:
    """Where a file has no labels or splits of its own, the folders in its paths give them."""
    if isinstance(given, Embeddings):
        facts = given.paths, given.labels, given.splits
        return Source("the embeddings", *facts, _no_pixels, groups=given.groups), given.embeddings
    file = read_embeddings(given)
    if not file.values.size:
        raise HomelearnError(f"{given} holds no embeddings.")
    names = [str(name) for name in file.texts.get("path") or range(file.total_rows)]
    layout = read_layout(names)
    texts = file.texts
    splits = [SPLIT_NAMES.get(str(own).lower(), "other") for own in texts.get("split", ())]
    source = Source(
        str(given),
        names,
        joined_spellings(texts["label"]) if "label" in texts else layout.labels,
        trainable(splits) or layout.splits,
        _no_pixels,
        files=lambda: [given],
        groups=texts.get("group") or _files_of_tiles(names),
    )
    return source, file.values


def _files_of_tiles(names: Sequence[str]) -> list[str | None] | None:
    return [name.rpartition("#x=")[0] or None for name in names] if "#x=" in names[0] else None


def _no_pixels(indices: Sequence[int]) -> Iterator[object]:
    raise HomelearnError("Embeddings hold no pixels. Give RUN and DATA.")
