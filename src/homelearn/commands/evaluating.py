"""`evaluate`: a run's scores on labelled images, beside what they were without training."""

import numpy as np
import torch
from torch import nn

from homelearn.commands.loading import embedder
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks
from homelearn.core.seeds import generator
from homelearn.core.text import some_of
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source, Split
from homelearn.embeddings.computing import Embedder, embed_all
from homelearn.errors import HomelearnError
from homelearn.fitting.findings import raw_pixels
from homelearn.reports.verdict import fallen_scores
from homelearn.runs.folder import Run
from homelearn.tasks.folds import assign_folds
from homelearn.tasks.health import effective_rank
from homelearn.tasks.scores import Scores, number_classes, score, score_table

MOST_IMAGES_A_SPLIT = 100_000


class Evaluation(Scores):
    effective_rank: float
    untrained: Scores | None = None
    raw_pixels: Scores | None = None
    pretrained: bool
    """Whether `untrained` is the backbone as published."""
    classes: int
    train_images: int
    test_images: int
    split: str
    note: str

    def blocks(self) -> Blocks:
        columns: dict[str, Scores] = {"Trained": self}
        fallen = ""
        if self.untrained and self.raw_pixels:
            title = "As published" if self.pretrained else "Before training"
            columns |= {title: self.untrained, "Raw pixels": self.raw_pixels}
            fallen = fallen_scores(self.by_title(), self.untrained.by_title())
        return [
            *([fallen] if fallen and self.pretrained else []),
            score_table(columns),
            f"{self.classes} classes, {self.train_images} labels, "
            f"{self.test_images} images scored. {self.note}",
        ]


def evaluate(
    run: PathLike,
    data: object,
    *,
    baselines: bool = True,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Evaluation:
    """kNN, linear-probe and few-label accuracy in percent, as `homelearn eval --json` prints.

    `data` is a path with labels, or a pair (images, labels).
    """
    manifest, source = Run(run).manifest(), open_source(data)
    known, tested, split = labelled_split(source)
    embedders = [embedder(run, device, network)]
    if baselines:
        embedders += [embedder(run, device, network, initial=True), Embedder(raw_pixels(manifest))]
    trained, *others = embed_all(embedders, source, sorted([*known, *tested]), Skipped())
    if not all(np.isfinite(each.embeddings).all() for each in (trained, *others)):
        raise HomelearnError(f"The encoder of {run} gives values that are not finite.")

    classes, labels = number_classes(trained.labels)
    is_test = torch.from_numpy(np.isin(trained.indices, tested))
    if not is_test.any() or is_test.all():
        raise HomelearnError(f"Too few labelled images of {source.description} can be read.")
    scores = [score(each.embeddings, labels, is_test) for each in (trained, *others)]
    return Evaluation(
        **scores[0],
        effective_rank=round(effective_rank(torch.from_numpy(trained.embeddings)[is_test]), 1),
        untrained=scores[1] if baselines else None,
        raw_pixels=scores[2] if baselines else None,
        pretrained=manifest.published is not None,
        classes=len(classes),
        train_images=int((~is_test).sum()),
        test_images=int(is_test.sum()),
        split=split,
        note=_note(source, split),
    )


def labelled_split(source: Source) -> tuple[list[int], list[int], str]:
    """The images whose labels are used, those that are scored, and the name of the latter."""

    def labelled(split: Split) -> list[int]:
        indices = [index for index in source.indices(split) if source.labels[index] is not None]
        if len(indices) > MOST_IMAGES_A_SPLIT:
            log.warning(
                f"Using a seeded {MOST_IMAGES_A_SPLIT} of the {len(indices)} {split} images."
            )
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
                log.warning(
                    f"Left out, as seen only in the {split} split and never in train: {names}"
                )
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


def _note(source: Source, split: str) -> str:
    if split != "held-out":
        return f"Scored on the {split} split, which `train` leaves out."
    whole = ", with each group kept whole" if source.groups else ""
    return (
        f"There is no labelled test split, so a seeded, stratified fifth is held out{whole}. "
        "If the run trained on this data, those images were seen unlabelled."
    )
