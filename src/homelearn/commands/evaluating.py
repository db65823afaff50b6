"""`evaluate`: a run's scores on labelled images, beside what they were without training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from homelearn.collection.images import Collection
from homelearn.collection.reader import Reader, open_encoder
from homelearn.collection.saved import ModelInput
from homelearn.commands.scoring import score_classifier
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks
from homelearn.core.seeds import generator
from homelearn.core.text import some_of
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.reading import Skipped
from homelearn.data.sources.source import LabelSource, Source, Split
from homelearn.embeddings.computing import embed_all, embedder_of, storing_embedder
from homelearn.errors import HomelearnError
from homelearn.fitting.findings import raw_pixels
from homelearn.reports.baselines import PUBLISHED, UNTRAINED
from homelearn.reports.verdict import fallen_scores
from homelearn.runs.folder import Run
from homelearn.runs.model_folder import is_model, load_model
from homelearn.tasks.accuracy import ByClass, Interval, with_interval
from homelearn.tasks.copies import find_copies, merged_groups
from homelearn.tasks.estimate import of_labels_alone
from homelearn.tasks.few_labels import Examples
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
        blocks: Blocks = []
        if self.untrained and self.raw_pixels:
            baseline = PUBLISHED if self.pretrained else UNTRAINED
            columns |= {baseline.title: self.untrained, "Raw pixels": self.raw_pixels}
            fallen = fallen_scores(self.by_title(), self.untrained.by_title(), baseline)
            if fallen:
                blocks.append(fallen)
        blocks.append(score_table(columns))
        if self.accuracy is not None:
            of_predict = with_interval(self.accuracy, self.accuracy_interval)
            blocks.append(f"The classifier of `predict`, on these labels alone: {of_predict}.")
        scored = f"{self.test_images} images scored"
        if self.scored_images > self.test_images:
            scored += f" at first, and {self.scored_images} in all"
        return [
            *blocks,
            "The linear probe, by class:",
            *self.class_blocks(),
            f"{self.classes} classes, {self.train_images} labels, {scored}. {self.note}",
        ]


class LabelledSplit(NamedTuple):
    known: list[int]
    """The images whose labels are learned from."""
    tested: list[int]
    """Empty where parts of `known` are held out."""
    name: str
    unlearned: list[str]
    """The classes that only the tested split has."""


def evaluate(
    run: PathLike,
    data: object,
    *,
    baselines: bool = True,
    each_alone: bool = False,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Any:
    """kNN, linear-probe and few-label accuracy in percent, as `homelearn eval --json` prints.

    `data` is a path with labels, or a pair (images, labels). A run gives an `Evaluation`, and a
    classifier that `predict` saved gives `ClassifierScores`, with `each_alone` as in `predict`.
    """
    options = TableOptions.of(table)
    if is_model(Path(run)):
        model = load_model(Path(run), device, network)
        return score_classifier(ModelInput.open(model, data, options), each_alone)
    reader = Reader(Run(run, network), device)
    return _evaluate_run(reader, reader.open(data, options).without_accepted(), baselines)


def _evaluate_run(reader: Reader, source: Source, baselines: bool) -> Evaluation:
    split = labelled_split(source)
    collection = Collection(source, reader).only(sorted([*split.known, *split.tested]))
    embedded = collection.embedded
    _check_finite(embedded.embeddings, reader.run)

    fingerprints = collection.fingerprints()
    assert fingerprints is not None
    groups = merged_groups(find_copies(embedded.embeddings, fingerprints), embedded.groups)
    classes, labels = number_classes(embedded.labels)
    is_test = np.isin(collection.in_source, split.tested)
    if split.tested and (is_test.all() or not is_test.any()):
        raise HomelearnError(f"Too few labelled images of {source.description} can be read.")
    rounds = [torch.from_numpy(is_test)] if split.tested else held_out_rounds(labels, groups)
    trained = hold_out(embedded.embeddings, labels, rounds) if rounds else None
    if not trained or not trained.testable.any():
        raise HomelearnError(
            "Nothing can be held out for scoring: no class has 2 labelled images that are of "
            "different groups, and no copies."
        )

    scores = trained.scores(groups)
    untrained = of_pixels = None
    if baselines:
        # A backbone as published takes minutes, so these come before the wait.
        log.info(
            f"kNN {scores.knn_top1:.1f}%, linear probe {scores.linear_top1:.1f}%. "
            "Scoring the baselines, which --no-baselines leaves out."
        )
        untrained, of_pixels = (
            hold_out(features, labels, rounds).scores(groups)
            for features in _baselines(collection, reader)
        )
    scored = trained.indices
    rows = torch.from_numpy(embedded.embeddings)
    is_leaked = np.zeros(len(scored), bool)
    estimate = None
    if split.tested:
        is_leaked = np.isin(groups[scored], groups[~is_test])
    else:
        estimate = of_labels_alone(Examples(rows, embedded.labels, groups))
    has_clean_part = is_leaked.any() and not is_leaked.all()
    by_class = trained.by_class(classes, groups)
    seen = _count_seen(reader.run, fingerprints["digest"][scored])
    notes = [
        _split_note(split.name, len(rounds), len(groups) - len(np.unique(groups))),
        _leak_note(int(is_leaked.sum()), len(scored)),
        _seen_note(seen, len(scored)),
        _source_note(collection.embedded.label_sources or ()),
    ]
    return Evaluation(
        **scores,
        **replace(by_class, untested=[*by_class.untested, *split.unlearned]),
        effective_rank=round(effective_rank(rows[scored]), 1),
        untrained=untrained,
        raw_pixels=of_pixels,
        pretrained=reader.run.manifest().published is not None,
        accuracy=estimate.accuracy if estimate else None,
        accuracy_interval=estimate.accuracy_interval if estimate else None,
        leaked_images=int(is_leaked.sum()),
        without_leaks=trained.among(~is_leaked).scores(groups) if has_clean_part else None,
        seen_images=seen,
        classes=len(classes),
        train_images=int((~rounds[0]).sum()),
        test_images=int(rounds[0].sum()),
        scored_images=len(scored),
        split=split.name,
        note=" ".join(filter(None, notes)),
    )


def labelled_split(source: Source) -> LabelledSplit:
    labelled = source.labelled()
    known = _of_split(source, labelled, "train")
    classes = {source.labels[index] for index in known}
    if len(classes) < 2:
        raise HomelearnError(
            f"Scoring needs labels of 2 classes or more, and {source.description} has "
            f"{len(classes) or 'none'}. Use a sub-folder for each class, or give a label table "
            "(.csv) as DATA."
        )
    splits: tuple[Split, ...] = ("test", "val")
    for split in splits:
        tested = _of_split(source, labelled, split)
        if not tested:
            continue
        unlearned = sorted(map(str, {source.labels[index] for index in tested} - classes))
        if unlearned:
            names = some_of(unlearned)
            log.warning(f"Left out, as seen only in the {split} split and never in train: {names}")
        tested = [index for index in tested if source.labels[index] in classes]
        if not tested:
            raise HomelearnError(f"The train and {split} splits have no class in common.")
        return LabelledSplit(known, tested, split, unlearned)
    return LabelledSplit(known, [], HELD_OUT, [])


def _of_split(source: Source, labelled: list[int], split: Split) -> list[int]:
    indices = [index for index in labelled if source.splits[index] == split]
    if len(indices) <= MOST_IMAGES_A_SPLIT:
        return indices
    log.warning(f"Using a seeded {MOST_IMAGES_A_SPLIT} of the {len(indices)} {split} images.")
    drawn = generator(0, "evaluated").choice(indices, MOST_IMAGES_A_SPLIT, replace=False)
    return sorted(drawn.tolist())


def _baselines(collection: Collection, reader: Reader) -> Iterator[NDArray[np.float32]]:
    """The same images' features before training, and their raw pixels."""
    untrained = open_encoder(reader.run, reader.device, initial=True)
    embedders = (
        storing_embedder(untrained, reader.run.store_folder, "initial"),
        embedder_of(raw_pixels(reader.run.manifest())),
    )
    indices = collection.embedded.indices
    for embedder in embedders:
        features = embed_all(embedder, collection.source, indices, Skipped(0)).embeddings
        _check_finite(features, reader.run)
        yield features


def _check_finite(features: NDArray[np.float32], run: Run) -> None:
    if not np.isfinite(features).all():
        raise HomelearnError(f"The encoder of {run} gives values that are not finite.")


def _count_seen(run: Run, digests: NDArray[np.int64]) -> int | None:
    seen = run.seen()
    return None if seen is None else int(np.isin(digests, seen).sum())


def _split_note(split: str, rounds: int, grouped: int) -> str:
    if split != HELD_OUT:
        return f"Scored on the {split} split."
    several = f"{rounds} seeded, stratified parts are in turn"
    parts = "a seeded, stratified fifth is" if rounds == 1 else several
    note = f"There is no labelled test split, so {parts} held out."
    if grouped:
        note += f" {grouped} images stay with a copy of theirs, or with their group."
    return note


def _leak_note(leaked: int, scored: int) -> str:
    if not leaked:
        return ""
    return f"{leaked} of the {scored} scored images have a copy, or their group, in train."


def _source_note(sources: Sequence[LabelSource | None]) -> str:
    if "chosen" not in sources:
        return ""
    return "Some labels were chosen, so the scores describe them alone, and not other images."


def _seen_note(seen: int | None, scored: int) -> str:
    if seen is None:
        return "The run has no record of its images, so these may have been seen unlabelled."
    if seen:
        return f"By their pixels, {seen} of the {scored} were seen unlabelled in training."
    return "By their pixels, the run trained on none of them."
