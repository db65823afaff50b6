"""`evaluate`: a run's scores on labelled images, beside what they were without training."""

import copy
import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from homelearn.core.seeds import generator
from homelearn.data.decode import Pixels, decode
from homelearn.data.opening import open_source
from homelearn.data.reading import Skipped
from homelearn.data.source import Source, Split
from homelearn.diagnostics.health import effective_rank
from homelearn.errors import HomelearnError
from homelearn.evaluation.scores import number_classes, score
from homelearn.evaluation.splits import assign_folds
from homelearn.runs.encoder import load
from homelearn.runs.folder import Manifest, Run
from homelearn.terminal import say, some_of

BASELINES = {"untrained": "Before training", "raw_pixels": "Raw pixels"}
MOST_IMAGES_A_SPLIT = 100_000
_MOST_RAW_NUMBERS = 3 * 32 * 32


def evaluate(
    run: str | os.PathLike[str],
    data: object,
    *,
    baselines: bool = True,
    device: str = "auto",
    network: nn.Module | None = None,
) -> dict[str, Any]:
    """kNN, linear-probe and few-label accuracy in percent, as `homelearn eval --json` prints.

    `data` is a path with labels, or a pair (images, labels).
    """
    manifest = Run(run).manifest()
    source = data if isinstance(data, Source) else open_source(data)
    known, tested, split = labelled_split(source)
    encoders = [
        load(run, device=device, network=copy.deepcopy(network), initial=initial)
        for initial in ((False, True) if baselines else (False,))
    ]
    preprocessing, raw_size = manifest.preprocessing, raw_pixel_size(manifest)

    sizes = [preprocessing.size] + [raw_size] * baselines

    def prepared(item: object) -> list[Pixels]:
        pixels = decode(item)
        return [preprocessing.prepare(pixels, size) for size in sizes]

    indices, kept = sorted([*known, *tested]), list[int]()
    widths = [manifest.features] * len(encoders) + [
        preprocessing.channels * raw_size**2
    ] * baselines
    tables = [torch.empty(len(indices), width) for width in widths]
    for batch, pairs in encoders[0].batches(source, indices, prepared, Skipped()):
        images, *raw = (torch.from_numpy(np.stack(each)) for each in zip(*pairs, strict=True))
        rows = [
            *(encoder.frozen(images) for encoder in encoders),
            *(each.flatten(1) for each in raw),
        ]
        for table, values in zip(tables, rows, strict=True):
            table[len(kept) : len(kept) + len(batch)] = values
        kept += batch

    classes, labels = number_classes(source.labels[index] for index in kept)
    is_test = torch.from_numpy(np.isin(kept, tested))
    if not is_test.any() or is_test.all():
        raise HomelearnError(f"Too few labelled images of {source.description} can be read.")
    trained, *others = (_finite(table[: len(kept)], run) for table in tables)
    result = score(trained, labels, is_test)
    result["effective_rank"] = round(effective_rank(trained[is_test]), 1)
    for name, features in zip(BASELINES, others, strict=False):
        result[name] = score(features, labels, is_test)
    counts = {"train_images": int((~is_test).sum()), "test_images": int(is_test.sum())}
    return result | {
        "classes": len(classes),
        **counts,
        "split": split,
        "note": _note(source, split),
    }


def raw_pixel_size(manifest: Manifest) -> int:
    return min(
        manifest.layout.size, 32, math.isqrt(_MOST_RAW_NUMBERS // manifest.preprocessing.channels)
    )


def labelled_split(source: Source) -> tuple[list[int], list[int], str]:
    """The images whose labels are used, those that are scored, and the name of the latter."""

    def labelled(split: Split) -> list[int]:
        indices = [index for index in source.indices(split) if source.labels[index] is not None]
        if len(indices) > MOST_IMAGES_A_SPLIT:
            say(f"Using a seeded {MOST_IMAGES_A_SPLIT} of the {len(indices)} {split} images.")
            drawn = generator(0, "evaluated").choice(indices, MOST_IMAGES_A_SPLIT, replace=False)
            return sorted(drawn.tolist())
        return indices

    known = labelled("train")
    classes, labels = number_classes(source.labels[index] for index in known)
    if len(classes) < 2:
        raise HomelearnError(
            f"Scoring needs labels of 2 classes or more, and {source.description} has "
            f"{len(classes) or 'none'}. Use a sub-folder for each class, or give a label table "
            "(.csv) as DATA."
        )
    splits: tuple[Split, ...] = ("test", "val")
    for split in splits:
        if tested := labelled(split):
            if unknown := {source.labels[index] for index in tested} - set(classes):
                tested = [index for index in tested if source.labels[index] not in unknown]
                names = some_of(sorted(map(str, unknown)))
                say(f"Left out, as seen only in the {split} split and never in train: {names}")
            if not tested:
                raise HomelearnError(f"The train and {split} splits have no class in common.")
            return known, tested, split

    groups = [source.groups[index] for index in known] if source.groups else None
    is_test = assign_folds(labels.numpy(), groups) == 0
    if not is_test.any():
        unit = "groups" if groups else "images"
        raise HomelearnError(
            f"Nothing can be held out for scoring: no class has 2 labelled {unit}."
        )
    return np.array(known)[~is_test].tolist(), np.array(known)[is_test].tolist(), "held-out"


def _finite(features: Tensor, run: str | os.PathLike[str]) -> Tensor:
    if not features.isfinite().all():
        raise HomelearnError(f"The encoder of {os.fspath(run)} gives values that are not finite.")
    return features


def _note(source: Source, split: str) -> str:
    if split != "held-out":
        return f"Scored on the {split} split, which `train` leaves out."
    whole = ", with each group kept whole" if source.groups else ""
    return (
        f"There is no labelled test split, so a seeded, stratified fifth is held out{whole}. "
        "If the run trained on this data, those images were seen unlabelled."
    )
