"""A fixed sample of the training images, which the monitors and the report look at."""

import json
from dataclasses import asdict, dataclass
from itertools import batched
from typing import Self

import numpy as np
import torch
from torch import Tensor

from homelearn.core.files import write_whole
from homelearn.core.seeds import generator
from homelearn.core.text import printable
from homelearn.data.cache import PixelCache
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.tasks.copies import merged_groups
from homelearn.tasks.folds import held_out_rounds
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices

MOST_IMAGES = 2000
FEWEST_IMAGES = 200
MOST_FLOPS = 1e12
LOST_CACHE = "{} has lost some of its .pixel-cache. Continue the run, which rebuilds it."


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """The labelled images of a sample, and the parts of them that are held out in turn."""

    members: Tensor
    classes: list[str]
    labels: Tensor
    groups: Indices
    rounds: list[Tensor]


@dataclass(frozen=True, kw_only=True)
class Sample:
    rows: list[int]
    """Rows of the pixel cache, in random order."""
    names: list[str]
    labels: list[str | None]
    groups: list[str | None]

    @classmethod
    def draw(cls, source: Source, cache: PixelCache, manifest: Manifest) -> Self:
        source = source.without_accepted()
        affordable = int(MOST_FLOPS / max(manifest.encoder.flops, 1))
        fewest = 2 * FEWEST_IMAGES if manifest.published else FEWEST_IMAGES
        size = max(fewest, min(MOST_IMAGES, affordable))
        order = generator(0, "sample").permutation(len(cache))
        # Where labels are few, they get half of the sample before chance decides the rest.
        shuffled = cache.kept[order].tolist()
        is_labelled = np.array([source.labels[index] is not None for index in shuffled])
        is_preferred = is_labelled & (is_labelled.cumsum() <= size // 2)
        drawn = np.argsort(~is_preferred, kind="stable")[:size]
        rows = order[np.sort(drawn)].tolist()

        indices = cache.kept[rows].tolist()
        labels = [source.labels[index] for index in indices]
        return cls(
            rows=rows,
            names=[printable(source.names[index]) for index in indices],
            labels=[None if label is None else printable(label) for label in labels],
            groups=[source.groups[index] if source.groups else None for index in indices],
        )

    @classmethod
    def read(cls, run: Run) -> Self:
        try:
            return cls(**json.loads((run.cache_folder / "sample.json").read_bytes()))
        except (FileNotFoundError, ValueError) as error:
            raise HomelearnError(LOST_CACHE.format(run)) from error

    def write(self, run: Run) -> None:
        write_whole(run.cache_folder / "sample.json", json.dumps(asdict(self)))

    def holdout(self, copies: Indices) -> Holdout | None:
        members = [index for index, label in enumerate(self.labels) if label is not None]
        classes, labels = number_classes(self.labels[index] for index in members)
        if len(classes) < 2:
            return None
        groups = merged_groups(copies, self.groups)[members]
        rounds = held_out_rounds(labels, groups)
        is_testable = any(torch.isin(labels[is_test], labels[~is_test]).any() for is_test in rounds)
        if not is_testable:
            return None
        return Holdout(
            members=torch.tensor(members),
            classes=classes,
            labels=labels,
            groups=groups,
            rounds=rounds,
        )

    def features(self, encoder: Encoder, cache: PixelCache) -> Tensor:
        return features_of_rows(encoder, cache, self.rows)


def features_of_rows(encoder: Encoder, cache: PixelCache, rows: list[int]) -> Tensor:
    size = encoder.preprocessing.size
    batches = batched(rows, encoder.batch_size)
    return torch.cat([encoder.infer(cache.resized(list(batch), size)) for batch in batches])
