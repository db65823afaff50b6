"""`evaluate`: a run's scores on labelled images, beside what they were without training."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from homelearn.commands.collection import Collection, Reader
from homelearn.commands.loading import open_encoder
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks
from homelearn.core.seeds import generator
from homelearn.core.text import some_of
from homelearn.data.reading import Skipped
from homelearn.data.sources.source import Source, Split
from homelearn.embeddings.computing import embed_all, embedder_of, storing_embedder
from homelearn.errors import HomelearnError
from homelearn.fitting.findings import raw_pixels
from homelearn.reports.baselines import PUBLISHED, UNTRAINED
from homelearn.reports.verdict import fallen_scores
from homelearn.runs.folder import Run
from homelearn.tasks.accuracy import ByClass, Interval, with_interval
from homelearn.tasks.classifier import Examples, estimate_accuracy
from homelearn.tasks.folds import held_out_rounds
from homelearn.tasks.health import effective_rank
from homelearn.tasks.scores import Scores, hold_out, number_classes, score_table

MOST_IMAGES_A_SPLIT = 100_000
HELD_OUT = "held-out"


class Evaluation(Scores, ByClass):
    effective_rank: float
    untrained: Scores | None = None
    raw_pixels: Scores | None = None
    pretrained: bool
    """Whether `untrained` is the backbone as published."""
    accuracy: float | None = None
    """Without a test split: what `predict` estimates from the same labels."""
    accuracy_interval: Interval | None = None
    leaked_images: int
    """Those that were scored, and have a copy or a member of their group in the training split."""
    without_leaks: Scores | None = None
    seen_images: int | None
    """Those that were scored, and that the run trained on. None if it has no record."""
    classes: int
    train_images: int
    test_images: int
    scored_images: int
    """More than `test_images` where several fifths are held out in turn."""
    split: str
    note: str

    def blocks(self) -> Blocks:
        columns: dict[str, Scores] = {"Trained": self}
        if self.without_leaks:
            columns["Without leaks"] = self.without_leaks
        fallen = ""
        if self.untrained and self.raw_pixels:
            baseline = PUBLISHED if self.pretrained else UNTRAINED
            columns |= {baseline.title: self.untrained, "Raw pixels": self.raw_pixels}
            fallen = fallen_scores(self.by_title(), self.untrained.by_title(), baseline)
        rounds = f" at first, and {self.scored_images} in all" * (
            self.scored_images > self.test_images
        )
        of_predict = with_interval(self.accuracy, self.accuracy_interval)
        return [
            *([fallen] if fallen else []),
            score_table(columns),
            *([f"The classifier of `predict`: {of_predict}."] if self.accuracy is not None else []),
            "The linear probe, by class:",
            *self.class_blocks(),
            f"{self.classes} classes, {self.train_images} labels, "
            f"{self.test_images} images scored{rounds}. {self.note}",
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
    reader = Reader(folder := Run(run, network), device)
    manifest = folder.manifest()
    source = reader.open(data)
    known, tested, split, unlearned = labelled_split(source)
    collection = Collection(source, reader).only(sorted([*known, *tested]))
    features = [(embedded := collection.embedded).embeddings]
    if baselines:
        untrained = open_encoder(folder, device, initial=True)
        initial = storing_embedder(untrained, folder.store_folder, "initial")
        for other in (initial, embedder_of(raw_pixels(manifest))):
            features.append(embed_all(other, source, embedded.indices, Skipped(0)).embeddings)
    if not all(np.isfinite(own).all() for own in features):
        raise HomelearnError(f"The encoder of {run} gives values that are not finite.")

    fingerprints = collection.fingerprints()
    classes, labels = number_classes(embedded.labels)
    assert fingerprints is not None
    groups = collection.groups(fingerprints)
    is_test = np.isin(embedded.indices, tested)
    rounds = [torch.from_numpy(is_test)] if tested else held_out_rounds(labels, groups)
    if tested and (is_test.all() or not is_test.any()):
        raise HomelearnError(f"Too few labelled images of {source.description} can be read.")
    outcomes = [hold_out(own, labels, rounds) for own in features] if rounds else []
    if not outcomes or not outcomes[0].testable.any():
        raise HomelearnError(
            "Nothing can be held out for scoring: no class has 2 labelled images that are of "
            "different groups, and no copies."
        )

    trained = outcomes[0]
    is_leaked = np.isin(groups[trained.indices], groups[~is_test]) & bool(tested)
    by_class = trained.by_class(classes, groups)
    examples = Examples(torch.from_numpy(features[0]), embedded.labels, groups)
    estimate = None if tested else estimate_accuracy(examples)
    seen = _count_seen(folder, fingerprints["digest"][trained.indices])
    has_clean_part = is_leaked.any() and not is_leaked.all()
    notes = [
        _split_note(split, len(rounds), len(groups) - len(np.unique(groups))),
        _leak_note(int(is_leaked.sum()), len(is_leaked)),
        _seen_note(seen, len(trained.indices)),
    ]
    return Evaluation(
        **trained.scores(groups),
        **replace(by_class, untested=[*by_class.untested, *unlearned]),
        effective_rank=round(effective_rank(torch.from_numpy(features[0][trained.indices])), 1),
        untrained=outcomes[1].scores(groups) if baselines else None,
        raw_pixels=outcomes[2].scores(groups) if baselines else None,
        pretrained=manifest.published is not None,
        accuracy=estimate.accuracy if estimate else None,
        accuracy_interval=estimate.accuracy_interval if estimate else None,
        leaked_images=int(is_leaked.sum()),
        without_leaks=trained.among(~is_leaked).scores(groups) if has_clean_part else None,
        seen_images=seen,
        classes=len(classes),
        train_images=int((~rounds[0]).sum()),
        test_images=int(rounds[0].sum()),
        scored_images=len(trained.indices),
        split=split,
        note=" ".join(filter(None, notes)),
    )


def labelled_split(source: Source) -> tuple[list[int], list[int], str, list[str]]:
    """The images whose labels are used; any split that is scored; its name; classes only in it."""
    everyone = source.labelled()

    def labelled(split: Split) -> list[int]:
        indices = [index for index in everyone if source.splits[index] == split]
        if len(indices) > MOST_IMAGES_A_SPLIT:
            log.warning(
                f"Using a seeded {MOST_IMAGES_A_SPLIT} of the {len(indices)} {split} images."
            )
            drawn = generator(0, "evaluated").choice(indices, MOST_IMAGES_A_SPLIT, replace=False)
            return sorted(drawn.tolist())
        return indices

    known = labelled("train")
    classes = {source.labels[index] for index in known}
    if len(classes) < 2:
        raise HomelearnError(
            f"Scoring needs labels of 2 classes or more, and {source.description} has "
            f"{len(classes) or 'none'}. Use a sub-folder for each class, or give a label table "
            "(.csv) as DATA."
        )
    splits: tuple[Split, ...] = ("test", "val")
    for split in splits:
        if tested := labelled(split):
            unlearned = sorted(map(str, {source.labels[index] for index in tested} - classes))
            if unlearned:
                names = some_of(unlearned)
                log.warning(
                    f"Left out, as seen only in the {split} split and never in train: {names}"
                )
            if not (tested := [index for index in tested if source.labels[index] in classes]):
                raise HomelearnError(f"The train and {split} splits have no class in common.")
            return known, tested, split, unlearned
    return known, [], HELD_OUT, []


def _count_seen(run: Run, digests: NDArray[np.int64]) -> int | None:
    seen = run.seen()
    return None if seen is None else int(np.isin(digests, seen).sum())


def _split_note(split: str, rounds: int, grouped: int) -> str:
    if split != HELD_OUT:
        return f"Scored on the {split} split."
    parts = f"{rounds} seeded, stratified parts are in turn"
    parts = "a seeded, stratified fifth is" if rounds == 1 else parts
    together = f" {grouped} images stay with a copy of theirs, or with their group." * bool(grouped)
    return f"There is no labelled test split, so {parts} held out.{together}"


def _leak_note(leaked: int, scored: int) -> str:
    if not leaked:
        return ""
    return f"{leaked} of the {scored} scored images have a copy, or their group, in train."


def _seen_note(seen: int | None, scored: int) -> str:
    if seen is None:
        return "The run has no record of its images, so these may have been seen unlabelled."
    if seen:
        return f"By their pixels, {seen} of the {scored} were seen unlabelled in training."
    return "By their pixels, the run trained on none of them."
