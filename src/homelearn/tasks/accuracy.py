"""From guesses to figures that do not mislead: intervals, each class's recall, and confusions."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from homelearn.core.results import Blocks, Result, Table
from homelearn.core.text import some_of
from homelearn.tasks.unit_rows import Indices

MOST_CONFUSIONS = 10
MOST_CLASSES_SHOWN = 30

Interval = list[float]


class ClassScore(TypedDict):
    recall: float | None
    count: int
    interval: Interval | None


class Confusion(TypedDict):
    label: str
    predicted: str
    count: int


class ByClass(Result):
    balanced_top1: float
    """The mean recall of the classes that were scored."""
    balanced_interval: Interval
    majority_top1: float
    """Of always guessing the largest class."""
    per_class: dict[str, ClassScore]
    confusions: list[Confusion]
    untested: list[str]
    """Classes with no image to score, or none to learn from. Those of the latter count as wrong."""

    def class_blocks(self) -> Blocks:
        scored = [(name, own) for name, own in self.per_class.items() if name not in self.untested]
        weakest = sorted(scored, key=lambda pair: pair[1]["recall"] or 0)[:MOST_CLASSES_SHOWN]
        rows = [[k, v["count"], with_interval(v["recall"], v["interval"])] for k, v in weakest]
        title = "Class" if len(rows) == len(scored) else f"The {len(rows)} weakest classes"
        table: Table = [[title, "Images", "Recall, %"], *rows]
        pairs = [f"{c['label']} as {c['predicted']} ({c['count']})" for c in self.confusions]
        return [
            f"Balanced over classes: {with_interval(self.balanced_top1, self.balanced_interval)}. "
            f"Always guessing the largest class: {self.majority_top1:.1f}.",
            *([table] if rows else []),
            *([f"Commonest confusions: {', '.join(pairs[:5])}."] if pairs else []),
            *([untested_note(self.untested)] if self.untested else []),
        ]


def by_class(
    classes: Sequence[str],
    truth: Indices,
    guesses: Indices,
    testable: NDArray[np.bool_],
    groups: Indices,
) -> ByClass:
    hits = truth == guesses
    per_class = dict[str, ClassScore]()
    counts = np.bincount(truth, minlength=len(classes))
    order = truth.argsort(kind="stable")
    untested = []
    for name, own in zip(classes, np.split(order, counts.cumsum()[:-1]), strict=True):
        is_tested = bool(testable[own].any())
        untested += [name] * (not is_tested)
        per_class[name] = ClassScore(
            recall=percent(hits[own]) if len(own) else None,
            count=len(own),
            interval=interval(hits[own], groups[own]) if is_tested else None,
        )
    weights = 1 / counts[truth]
    wrong = ~hits & testable
    mistakes = Counter(zip(truth[wrong].tolist(), guesses[wrong].tolist(), strict=True))
    return ByClass(
        balanced_top1=percent(hits, weights),
        balanced_interval=interval(hits, groups, testable, weights),
        majority_top1=round(100 * float(counts.max() / len(truth)), 2),
        per_class=per_class,
        confusions=[
            Confusion(label=classes[label], predicted=classes[guess], count=count)
            for (label, guess), count in mistakes.most_common(MOST_CONFUSIONS)
        ],
        untested=untested,
    )


def percent(hits: NDArray[np.generic], weights: NDArray[np.float64] | None = None) -> float:
    return round(100 * float(np.average(hits.astype(float), weights=weights)), 2)


def interval(
    hits: NDArray[np.generic],
    groups: Indices,
    testable: NDArray[np.bool_] | None = None,
    weights: NDArray[np.float64] | None = None,
) -> Interval:
    """Clopper and Pearson's, at 95%, with Kish's count of rows: a group is worth one image.

    Rows that could not be tested count as wrong at its lower end, and as right at its upper.
    """
    shares = np.bincount(np.unique(groups, return_inverse=True)[1], weights)
    count = shares.sum() ** 2 / (shares**2).sum()
    least = count * percent(hits, weights) / 100
    most = (
        least if testable is None else count * percent(np.where(testable, hits, 1), weights) / 100
    )
    low = betaincinv(least, count - least + 1, 0.025) if least > 0 else 0.0
    high = betaincinv(most + 1, count - most, 0.975) if most < count * (1 - 1e-9) else 1.0
    return [round(100 * float(low), 2), round(100 * float(high), 2)]


def with_interval(value: float | None, limits: Interval | None) -> str:
    return (
        "-"
        if value is None
        else f"{value:.1f}" + (" ({:.1f}-{:.1f})".format(*limits) if limits else "")
    )


def untested_note(classes: Sequence[str]) -> str:
    return (
        f"Untested, for too few labels or groups, and not counted as right: {some_of(classes, 10)}."
    )
