"""Figures of predictions that do not mislead: intervals, each class's recall, and confusions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.tasks.unit_rows import Indices

MOST_CONFUSIONS = 10
MOST_CLASSES_SHOWN = 30

Interval = list[float]
Flags = NDArray[np.bool_]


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
        pairs = [f"{c['label']} as {c['predicted']} ({c['count']})" for c in self.confusions]
        blocks: Blocks = [
            f"Balanced over classes: {with_interval(self.balanced_top1, self.balanced_interval)}. "
            f"Always guessing the largest class: {self.majority_top1:.1f}."
        ]
        blocks += recall_table(self.per_class, self.untested, "Images")
        if pairs:
            blocks.append(f"Commonest confusions: {', '.join(pairs[:5])}.")
        return [*blocks, untested_note(self.untested)] if self.untested else blocks


def recall_table(per_class: Mapping[str, ClassScore], untested: Sequence[str], unit: str) -> Blocks:
    """Of many classes, those whose intervals end lowest. Their order is by name."""
    scored = [name for name in per_class if name not in untested]
    by_upper_end = sorted(scored, key=lambda name: (per_class[name]["interval"] or [0])[-1])
    rows = []
    for name in sorted(by_upper_end[:MOST_CLASSES_SHOWN]):
        score = per_class[name]
        rows.append([name, score["count"], with_interval(score["recall"], score["interval"])])
    title = "Class" if len(rows) == len(scored) else f"{len(rows)} of {len(scored)} classes"
    return [[[title, unit, "Recall, %"], *rows]] if rows else []


def by_class(
    classes: Sequence[str], truth: Indices, predicted: Indices, testable: Flags, groups: Indices
) -> ByClass:
    hits = truth == predicted
    counts = np.bincount(truth, minlength=len(classes))
    members = np.split(truth.argsort(kind="stable"), counts.cumsum()[:-1])
    per_class = {
        name: ClassScore(
            recall=percent(hits[rows]) if len(rows) else None,
            count=len(rows),
            interval=interval(hits[rows], groups[rows]) if testable[rows].any() else None,
        )
        for name, rows in zip(classes, members, strict=True)
    }
    weights = 1 / counts[truth]
    wrong = ~hits & testable
    mistakes = Counter(zip(truth[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    return ByClass(
        balanced_top1=percent(hits, weights),
        balanced_interval=interval(hits, groups, testable, weights),
        majority_top1=round(100 * float(counts.max() / len(truth)), 2),
        per_class=per_class,
        confusions=[
            Confusion(label=classes[label], predicted=classes[other], count=count)
            for (label, other), count in mistakes.most_common(MOST_CONFUSIONS)
        ],
        untested=[name for name, score in per_class.items() if score["interval"] is None],
    )


def percent(hits: NDArray[np.generic], weights: NDArray[np.float64] | None = None) -> float:
    return round(100 * float(np.average(hits.astype(float), weights=weights)), 2)


def interval(
    hits: NDArray[np.generic],
    groups: Indices,
    testable: Flags | None = None,
    weights: NDArray[np.float64] | None = None,
) -> Interval:
    """Clopper and Pearson's, at 95%, with Kish's count of rows: a group is worth one image.

    Rows that could not be tested count as wrong at its lower end, and as right at its upper.
    """
    hopeful = hits if testable is None else np.where(testable, hits, 1)
    least = percent(hits, weights) / 100
    most = percent(hopeful, weights) / 100
    return clopper_pearson(least, most, effective_count(groups, weights))


def effective_count(groups: Indices, weights: NDArray[np.float64] | None) -> float:
    shares = np.bincount(np.unique(groups, return_inverse=True)[1], weights)
    return float(shares.sum() ** 2 / (shares**2).sum())


def clopper_pearson(least: float, most: float, count: float) -> Interval:
    """In percent, where a share from `least` to `most` of `count` trials succeeded."""
    low = betaincinv(count * least, count * (1 - least) + 1, 0.025) if count * least else 0.0
    high = betaincinv(count * most + 1, count * (1 - most), 0.975) if count * (1 - most) else 1.0
    return [round(100 * float(low), 2), round(100 * float(high), 2)]


def with_interval(value: float | None, limits: Interval | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f} ({limits[0]:.1f}-{limits[1]:.1f})" if limits else f"{value:.1f}"


def untested_note(classes: Sequence[str]) -> str:
    names = some_of(classes, 10)
    return f"Untested, for too few labels or groups, and not counted as right: {names}."
