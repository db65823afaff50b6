"""What labels show of a classifier's accuracy: on its predictions, or only on themselves."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from homelearn.core.results import Blocks, Result
from homelearn.core.text import counted, some_of
from homelearn.tasks.accuracy import (
    ClassScore,
    Flags,
    Interval,
    by_class,
    interval,
    percent,
    recall_table,
)
from homelearn.tasks.counts import Tallier, Tally, middle_95
from homelearn.tasks.few_labels import Examples, cross_validated
from homelearn.tasks.sampling import (
    ADVISED_RANDOM,
    FEWEST_RANDOM,
    Probabilities,
    RandomSample,
    powered_accuracy,
)
from homelearn.tasks.scores import number_classes

# A class is called the weakest if it is so in this share of the simulations.
SURELY = 0.95


class Figures(Result):
    """In percent. None where the labels cannot tell."""

    measured_on: Literal["random", "labels"] | None
    """Random labels describe the predictions. Those without a source describe only themselves."""
    accuracy: float | None
    accuracy_interval: Interval | None
    per_class: dict[str, ClassScore]
    weakest: str | None
    untested: list[str]

    @classmethod
    def none(cls, untested: Sequence[str] = ()) -> "Figures":
        return Figures(
            measured_on=None,
            accuracy=None,
            accuracy_interval=None,
            per_class={},
            weakest=None,
            untested=list(untested),
        )


class Estimate(Figures):
    classes: list[str]
    labelled: int
    """Those that the classifier learned from."""
    unlabelled: int
    without_source: int
    random_labels: int
    random_labels_needed: int
    """How many more would give a figure for the predictions."""
    accepted: int
    """Those that are neither learned from nor scored."""
    rare: list[str]

    def blocks(self) -> Blocks:
        if len(self.classes) == 1:
            return [
                f"With one class, of {counted(self.labelled, 'label')}, images are only marked."
            ]
        blocks: Blocks = [self._headline()]
        if self.measured_on != "random":
            blocks.append(self._way_to_a_figure())
        if self.accepted:
            blocks.append(self._accepted_note())
        blocks += recall_table(self.per_class, self.untested, "Labels scored")
        if self.weakest:
            blocks.append(f"The weakest class is {self.weakest}.")
        if self.untested:
            labels = "random labels" if self.measured_on == "random" else "labels"
            blocks.append(f"Untested, for too few {labels}: {some_of(self.untested, 10)}.")
        if self.rare:
            blocks.append(
                f"Taken for rare, and so predicted sparingly: {some_of(self.rare, 10)}. If one is "
                "not, label more varied examples of it."
            )
        return blocks

    def _accepted_note(self) -> str:
        note = (
            f"Neither learned from nor scored: {counted(self.accepted, 'accepted prediction')}. "
            "Give those that you checked or corrected the label_source `chosen`."
        )
        if self.measured_on == "random":
            note += " The accuracy is that with them or without them, whichever is lower."
        return note

    def _headline(self) -> str:
        learned = f"{self.labelled} labels in {len(self.classes)} classes"
        if self.accuracy is None or not self.accuracy_interval:
            return f"Learned from {learned}. They cannot tell how accurate the predictions are."
        low, high = self.accuracy_interval
        figure = f"{self.accuracy:.1f}% (95% interval {low:.1f} to {high:.1f})"
        if self.measured_on == "random":
            return (
                f"Accuracy of the predictions: {figure}. Learned from {learned}, and measured on "
                f"the {self.random_labels} random ones."
            )
        return (
            f"Learned from {learned}. Cross-validated on the {self.without_source} without a "
            f"source: {figure}. This describes those labels alone, and not the predictions."
        )

    def _way_to_a_figure(self) -> str:
        if self.random_labels_needed >= self.unlabelled:
            return "Too few images are left to measure on. Check them all by eye."
        advised = min(ADVISED_RANDOM - FEWEST_RANDOM + self.random_labels_needed, self.unlabelled)
        more = "more " if self.random_labels else ""
        return (
            f"{self.random_labels_needed} {more}random labels would measure the predictions, and "
            f"{advised} do so well: `homelearn select --random --count {advised}` draws them."
        )


def of_labels_alone(examples: Examples) -> Figures:
    classes, _ = number_classes(examples.classes)
    if len(classes) < 2:
        return Figures.none()
    held_out = cross_validated(examples)
    testable = held_out.testable.numpy()
    if not len(testable):
        return Figures.none(classes)
    groups = examples.groups[held_out.indices]
    tally = by_class(classes, held_out.truth.numpy(), held_out.predicted.numpy(), testable, groups)
    if testable.mean() < 0.5:
        return Figures.none(tally.untested)
    return Figures(
        measured_on="labels",
        accuracy=percent(held_out.hits.numpy()),
        accuracy_interval=interval(held_out.hits.numpy(), groups, testable),
        per_class=tally.per_class,
        weakest=None,
        untested=tally.untested,
    )


def random_labels_needed(examples: Examples) -> int:
    """Labels that were drawn together count as one."""
    draws = () if examples.draws is None else np.unique(examples.draws[examples.is_random])
    return max(0, FEWEST_RANDOM - len(draws))


class Survey:
    """What random labels show of the predicted images."""

    def __init__(self, sample: RandomSample, drawn_from: Probabilities, is_kept: Flags) -> None:
        """Of the images that the labels were `drawn_from`, those not kept were accepted since."""
        if not len(drawn_from):
            drawn_from = sample.probabilities
        self._overall = powered_accuracy(sample, drawn_from)
        self._population = drawn_from
        self._sample = sample
        if is_kept.any() and not is_kept.all():
            self._population = drawn_from[is_kept]
            self._sample = sample.among(drawn_from, is_kept)
        self._accuracy = powered_accuracy(self._sample, self._population)
        self.tallier = Tallier(self._sample, self._population, self._accuracy)

    @cached_property
    def tally(self) -> Tally:
        return self.tallier.tally(self._population)

    def figures(self, classes: Sequence[str]) -> Figures:
        # Accepting the hard images leaves the easy ones. That is no gain of the classifier's.
        accuracy = min(self._accuracy.value, self._overall.value)
        low, high = self._accuracy.interval
        truth = self._sample.truth
        scored = np.bincount(truth[truth >= 0], minlength=len(classes))
        is_tested = (scored > 0) & (self.tally.counts[0] >= 1)
        recalls = self.tally.recalls
        limits = (100 * middle_95(recalls)).round(2).tolist()
        per_class = {
            name: ClassScore(
                recall=round(100 * float(recalls[0, index]), 2) if is_tested[index] else None,
                count=int(scored[index]),
                interval=limits[index] if is_tested[index] else None,
            )
            for index, name in enumerate(classes)
        }
        lowest = np.bincount(recalls.argmin(1)) / len(recalls)
        is_shown = lowest.max() >= SURELY and is_tested[lowest.argmax()] and recalls[0].min() < 1
        return Figures(
            measured_on="random",
            accuracy=round(100 * accuracy, 2),
            accuracy_interval=[min(low, self._overall.interval[0]), high],
            per_class=per_class,
            weakest=classes[int(lowest.argmax())] if is_shown else None,
            untested=list(compress(classes, ~is_tested)),
        )
