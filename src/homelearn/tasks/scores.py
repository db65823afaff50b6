"""All the scores of one set of features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.results import Blocks, Result, Table
from homelearn.core.seeds import generator
from homelearn.core.text import counted
from homelearn.tasks.accuracy import ByClass, Flags, Interval, by_class, interval, percent
from homelearn.tasks.knn import hits, knn_votes
from homelearn.tasks.probe import ProbeFitter
from homelearn.tasks.unit_rows import Features, Indices

SHOTS = (1, 5, 20)
# Each class is a draw of its own, so very many classes need fewer draws.
DRAWS = 10
CLASSES_DRAWN = 1000

_TITLES = {
    "knn_top1": "kNN",
    "knn_top5": "kNN, top-5",
    "linear_top1": "Linear probe",
    "linear_top5": "Linear probe, top-5",
}


class Scores(Result):
    """Percent correct. Top-5 needs more than five classes."""

    knn_top1: float
    knn_top5: float | None = None
    linear_top1: float
    linear_top5: float | None = None
    few_labels_top1: dict[str, float]
    intervals: dict[str, Interval]
    """At 95%, under each score's key, or its number of labels."""

    def by_title(self) -> dict[str, float]:
        values = {**self, **self.few_labels_top1}
        return {_title(key): values[key] for key in self.intervals}

    def blocks(self) -> Blocks:
        return [score_table({"": self})]


@dataclass(frozen=True)
class Outcomes:
    """How each scored row fared."""

    hits: dict[str, NDArray[np.float32]]
    indices: Indices
    truth: Indices
    predicted: Indices
    """By the probe."""
    testable: Flags
    """Whether the row's class had a label to learn from."""

    def among(self, is_kept: Flags) -> "Outcomes":
        hits = {key: column[is_kept] for key, column in self.hits.items()}
        columns: tuple[Any, ...] = (self.indices, self.truth, self.predicted, self.testable)
        return Outcomes(hits, *(column[is_kept] for column in columns))

    def scores(self, groups: Indices) -> Scores:
        groups = groups[self.indices]
        values = {key: percent(hits) for key, hits in self.hits.items()}
        return Scores(
            **{key: value for key, value in values.items() if key in _TITLES},
            few_labels_top1={key: value for key, value in values.items() if key not in _TITLES},
            intervals={
                key: interval(hits, groups, self.testable) for key, hits in self.hits.items()
            },
        )

    def by_class(self, classes: Sequence[str], groups: Indices) -> ByClass:
        return by_class(classes, self.truth, self.predicted, self.testable, groups[self.indices])


def number_classes(labels: Iterable[str | None]) -> tuple[list[str], Tensor]:
    """The sorted class names, and each label's index among them."""
    texts = [str(label) for label in labels]
    index_of = {name: index for index, name in enumerate(sorted(set(texts)))}
    return list(index_of), torch.tensor([index_of[text] for text in texts], dtype=torch.int64)


def score(
    features: Features, labels: Tensor, is_test: Tensor, shots: Sequence[int] = SHOTS
) -> Scores:
    """Percent correct on the `is_test` rows, from the labels of the other rows."""
    return hold_out(features, labels, [is_test], shots).scores(np.arange(len(labels)))


def hold_out(
    features: Features, labels: Tensor, rounds: Sequence[Tensor], shots: Sequence[int] = SHOTS
) -> Outcomes:
    """In each round, its rows are classified from the labels of the other rows."""
    features = torch.as_tensor(features)
    classes = int(labels.max()) + 1
    sizes = labels[~rounds[0]].bincount()
    shots = [count for count in shots if count <= np.median(sizes[sizes > 0])]
    draws = max(1, min(DRAWS, CLASSES_DRAWN // classes) // len(rounds))
    hits_by_key = defaultdict(list)
    columns = []
    for is_test in rounds:
        known = features[~is_test]
        known_labels = labels[~is_test]
        unknown = features[is_test]
        truth = labels[is_test]
        fitter = ProbeFitter(known)
        probe = fitter.fit(known, known_labels, classes)(unknown)
        testable = torch.isin(truth, known_labels)
        columns.append((is_test.nonzero()[:, 0], truth, probe.argmax(1), testable))
        votes = knn_votes(known, known_labels, unknown, classes)
        for name, scores in (("knn", votes), ("linear", probe)):
            for top in (1, 5) if classes > 5 else (1,):
                hits_by_key[f"{name}_top{top}"].append(hits(scores, truth, top))

        by_label = [np.flatnonzero(known_labels == label) for label in known_labels.unique()]
        for count in shots:
            tries = [probe]
            if count < max(map(len, by_label)):
                drawn = (_drawn(by_label, count, draw) for draw in range(draws))
                tries = [fitter.fit(known[r], known_labels[r], classes)(unknown) for r in drawn]
            hits_by_key[str(count)].append(torch.stack([hits(t, truth) for t in tries]).mean(0))
    joined = {key: torch.cat(parts).numpy() for key, parts in hits_by_key.items()}
    return Outcomes(joined, *(torch.cat(parts).numpy() for parts in zip(*columns, strict=True)))


def score_table(columns: Mapping[str, Scores]) -> Table:
    rows: list[list[str]] = [["Accuracy, %", *columns]]
    for key in next(iter(columns.values())).intervals:
        title = _title(key)
        rows.append([title, *(f"{scores.by_title()[title]:.1f}" for scores in columns.values())])
        ends = ("{:.1f}-{:.1f}".format(*scores.intervals[key]) for scores in columns.values())
        rows.append(["  95% interval", *ends])
    return rows


def _drawn(by_label: Sequence[Indices], count: int, draw: int) -> Tensor:
    rng = generator(0, "few labels", count, draw)
    return torch.from_numpy(np.concatenate([rng.permutation(rows)[:count] for rows in by_label]))


def _title(key: str) -> str:
    return _TITLES.get(key) or f"{counted(int(key), 'label')} a class"
