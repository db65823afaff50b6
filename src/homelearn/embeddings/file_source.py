"""Ready embeddings as a source without pixels, so that every task takes them too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from homelearn.data.labels.spellings import is_no_label, joined_spellings
from homelearn.data.labels.table import LABEL_SOURCES
from homelearn.data.sources.layout import read_layout
from homelearn.data.sources.source import SPLIT_NAMES, Source, trainable
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.embeddings.reading import read_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.errors import HomelearnError


def open_embeddings(given: Path | Embeddings) -> tuple[Source, NDArray[Any]]:
    """Where a file has no labels, splits or groups of its own, its paths give them."""
    if isinstance(given, Embeddings):
        source = Source(
            description="the embeddings",
            names=given.paths,
            labels=given.labels,
            splits=given.splits,
            groups=given.groups,
            label_sources=given.label_sources,
            fetch=_no_pixels,
            cut_from=_cut_from(given.paths),
        )
        return source, given.embeddings

    file = read_embeddings(given)
    if not file.values.size:
        raise HomelearnError(f"{given} holds no embeddings.")
    texts = file.texts
    source = source_of_paths([str(name) for name in texts.get("path") or range(file.total_rows)])
    source = replace(source, description=str(given), files=lambda: [given])
    if "label" in texts:
        source = replace(source, labels=_labels(texts["label"]))
    if "split" in texts:
        splits = [SPLIT_NAMES.get(str(name).lower(), "other") for name in texts["split"]]
        source = replace(source, splits=trainable(splits))
    if "group" in texts:
        source = replace(source, groups=texts["group"])
    if "label_source" in texts:
        sources = [LABEL_SOURCES.get(str(name).lower()) for name in texts["label_source"]]
        source = replace(source, label_sources=sources)
    return source, file.values


def source_of_paths(names: Sequence[str]) -> Source:
    """With all that the paths alone tell. An image's tiles are one group."""
    layout = read_layout(names)
    cut_from = _cut_from(names)
    return Source(
        description="",
        names=names,
        labels=layout.labels,
        splits=layout.splits,
        groups=cut_from or None,
        fetch=_no_pixels,
        cut_from=cut_from,
    )


def _labels(cells: Sequence[str | None]) -> list[str | None]:
    return joined_spellings([None if is_no_label(cell or "") else cell for cell in cells])


def _cut_from(names: Sequence[str]) -> list[str]:
    are_tiles = bool(names) and bool(split_tile_name(names[0])[1])
    return [split_tile_name(name)[0] for name in names] if are_tiles else []


def _no_pixels(indices: Sequence[int]) -> Iterator[object]:
    raise HomelearnError("Embeddings hold no pixels. Give RUN and DATA.")
