"""The labels of a collection: those that are learned from, and the images that have none."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.collection.images import Collection
from homelearn.data.labels.finder import real_paths
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.tasks.unit_rows import Indices


@dataclass(frozen=True)
class Labels:
    """Nothing is embedded before the labelled rows are first used."""

    collection: Collection
    inside: Source | None = None
    """The collection's source, with the labels of its own images."""
    outside: Collection | None = None
    """Labelled images that were read on their own. Some may be the collection's too."""
    inputs: Sequence[Path] = ()
    unmatched_rows: Sequence[str] = ()

    @cached_property
    def source(self) -> Source:
        """The collection's, with all that the labels say of it."""
        source = self.inside or self.collection.source
        return replace(source, unmatched_rows=self.unmatched_rows)

    @cached_property
    def parts(self) -> list[Collection]:
        """The images that are learned from, if there are any."""
        parts = []
        if len(self.learned_inside):
            parts.append(self.collection.part(self.learned_inside, self.source))
        if self.outside is not None:
            learned = self._learned_among(self.outside, self.outside.source)
            parts.append(self.outside.part(learned, self.outside.source))
        return [part for part in parts if len(part)]

    @cached_property
    def learned_inside(self) -> Indices:
        if self.inside is None:
            return np.empty(0, np.int64)
        return self._learned_among(self.collection, self.inside)

    @property
    def set_aside(self) -> int:
        """The accepted predictions that are not learned from."""
        outside = 0 if self.outside is None else len(self.outside)
        return len(self.labelled_inside) + outside - len(self.rows)

    @property
    def has_no_source(self) -> NDArray[np.bool_]:
        """For each of `rows`. One that was drawn from other images counts so too."""
        flags = []
        for part in self.parts:
            unknown = (None,) if part.source is self.source else (None, "random")
            sources = part.embedded.label_sources or [None] * len(part)
            flags += [source in unknown for source in sources]
        return np.array(flags)

    @cached_property
    def rows(self) -> Tensor:
        """Of all the parts in turn."""
        width = len(self.collection.rows.centre)
        rows = [part.rows.raw(slice(None)) for part in self.parts]
        if rows and rows[-1].shape[1] != width:
            raise HomelearnError(
                f"The labelled rows have {rows[-1].shape[1]} features, not {width}."
            )
        return torch.cat([torch.empty(0, width), *rows])

    @cached_property
    def unlabelled(self) -> Indices:
        """The collection's images that are not themselves among the labelled ones."""
        return self._without(self.labelled_inside, self.outside)

    @cached_property
    def unlearned(self) -> Indices:
        """The unlabelled images, and those whose accepted labels are set aside."""
        if not self.set_aside:
            return self.unlabelled
        outside = (part for part in self.parts if part.source is not self.source)
        return self._without(self.learned_inside, next(outside, None))

    def without_random(self) -> Self:
        """Nor with the accepted predictions, which echo them."""
        sources = self.source.label_sources or ()
        if self.inside is None or "random" not in sources:
            return self
        pairs = zip(self.inside.without_accepted().labels, sources, strict=True)
        labels = [None if source == "random" else label for label, source in pairs]
        return replace(self, inside=replace(self.inside, labels=labels))

    def fingerprints(self, indices: Indices) -> NDArray[np.void] | None:
        """For rising indices of `rows`."""
        if self.collection.reader is None:
            return None
        records: list[Any] = []
        start = 0
        for part in self.parts:
            within = indices[(start <= indices) & (indices < start + len(part))] - start
            records.append(part.fingerprints(within))
            start += len(part)
        return np.concatenate(records)

    def _without(self, inside: Indices, outside: Collection | None) -> Indices:
        is_kept = np.ones(len(self.collection), bool)
        is_kept[inside] = False
        if outside is not None:
            labelled = set(identities(outside))
            is_kept &= [identity not in labelled for identity in identities(self.collection)]
        return np.flatnonzero(is_kept)

    def _learned_among(self, collection: Collection, source: Source) -> Indices:
        """Accepted predictions teach only a class that has no other label.

        They add little, and they echo the random labels, which could then not be held out.
        """
        kept = source.without_accepted().labels
        in_source = [
            index
            for index in source.labelled()
            if kept[index] or source.labels[index] not in self._classes_with_other_labels
        ]
        return np.flatnonzero(np.isin(collection.in_source, in_source))

    @cached_property
    def _classes_with_other_labels(self) -> set[str | None]:
        sources = [self.inside, None if self.outside is None else self.outside.source]
        return {label for each in sources if each for label in each.without_accepted().labels}

    @cached_property
    def labelled_inside(self) -> Indices:
        in_source = self.inside.labelled() if self.inside else []
        return np.flatnonzero(np.isin(self.collection.in_source, in_source))


def identities(collection: Collection) -> Sequence[Hashable]:
    """The same for an image however it was reached: through a table, a link or another root."""
    source = collection.source
    names = collection.embedded.paths
    if source.root is None:
        origin = os.path.realpath(source.description) if source.files else id(source.names)
        return [(origin, name) for name in names]
    images = [source.image_names[index] for index in collection.embedded.indices]
    files = real_paths(source.root, images)
    corners = (name.removeprefix(image) for name, image in zip(names, images, strict=True))
    return list(zip(files, corners, strict=True))
