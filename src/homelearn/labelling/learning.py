"""What follows from the labels as they are now: predictions, doubts, and what to label next."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from homelearn.collection.choosing import next_round
from homelearn.collection.counting import count_classes
from homelearn.collection.fitted import Fitted
from homelearn.collection.images import Collection
from homelearn.collection.labels import Labels
from homelearn.collection.opening_labels import labels_of_table
from homelearn.data.labels.joining import Join
from homelearn.errors import HomelearnError
from homelearn.labelling.missing import Missing
from homelearn.tasks.flaws import NEIGHBOURS, suspect_labels
from homelearn.tasks.index import neighbour_graph
from homelearn.tasks.unit_rows import Indices

# Among few labels a class, which are chosen for being hard, a small lead of another class says
# little. With many, the margin fades to `check`'s, which is 0.
MOST_DOUBT_MARGIN = 0.3
FEW_A_CLASS = 16


@dataclass(frozen=True)
class Labelling:
    """The labels at one moment."""

    version: str
    join: Join
    class_ids: dict[str, str]
    """By name."""
    missing: tuple[int, ...]


@dataclass(frozen=True)
class Lesson:
    """As `predict` would have it, so without the missing images."""

    labelling: Labelling
    collection: Collection

    @cached_property
    def ids(self) -> Indices:
        """The page's, for each of the labels' images."""
        return np.delete(np.arange(len(self.collection)), self.labelling.missing)

    @cached_property
    def labels(self) -> Labels:
        present = self.collection
        if self.labelling.missing:
            if not len(self.ids):
                raise HomelearnError(f"The images of {present.source.description} are gone.")
            present = present.part(self.ids, present.source)
        return labels_of_table(present, self.labelling.join)

    @cached_property
    def fitted(self) -> Fitted | None:
        return Fitted.to(self.labels) if self.labels.parts else None

    @cached_property
    def predictions(self) -> dict[str, Any]:
        """An image that was learned from has the class that it got while held out, if any."""
        answer = {"version": self.labelling.version, "estimate": None}
        if self.fitted is None:
            return answer
        fitted = self.fitted
        rows = fitted.of_all.at(self.labels.unlearned).renumbered(self.ids)
        classes = np.full(len(self.collection), -1)
        confidences = np.zeros(len(self.collection))
        classes[rows.indices] = rows.classes
        confidences[rows.indices] = rows.confidences
        learned = self.ids[self.labels.learned_inside]
        for held_out in fitted.held_out if len(fitted.classifier.classes) > 1 else ():
            is_inside = held_out.indices < len(learned)
            images = learned[held_out.indices[is_inside]]
            classes[images] = held_out.predicted.numpy()[is_inside]
            confidences[images] = held_out.scores.softmax(1).amax(1).numpy()[is_inside]
        names = fitted.classifier.classes
        tally = fitted.survey.tally if fitted.survey else None
        return answer | {
            "estimate": fitted.estimate,
            "counts": count_classes(fitted.predicted, names, tally),
            "class_ids": [self.labelling.class_ids[name] for name in names],
            "classes": classes.tolist(),
            "confidences": np.nan_to_num(confidences).round(4).tolist(),
            "unfamiliar": rows.indices[~rows.familiar].tolist(),
        }

    @cached_property
    def doubts(self) -> dict[str, Any]:
        """As `check` finds them, among the labels that were given by eye."""
        labels = self.labels
        inside = labels.learned_inside
        names = [labels.source.labels[index] for index in labels.collection.in_source[inside]]
        suspects = {}
        if len(inside) > NEIGHBOURS:
            rows = labels.collection.rows.subset(inside)
            neighbours = neighbour_graph(rows, NEIGHBOURS).indices.numpy()
            margin = MOST_DOUBT_MARGIN * min(1, FEW_A_CLASS * len(set(names)) / len(names))
            suspects = suspect_labels(rows, names, neighbours, margin)
        return {
            "images": self.ids[inside[list(suspects)]].tolist(),
            "class_ids": [self.labelling.class_ids[name] for name in suspects.values()],
        }

    def next_round(self, passed_over: Sequence[int]) -> tuple[list[int], list[int]]:
        queue, drawn = next_round(self.labels, np.flatnonzero(np.isin(self.ids, passed_over)))
        return self.ids[queue].tolist(), self.ids[drawn].tolist()


class Learner:
    def __init__(
        self, collection: Collection, missing: Missing, labelling: Callable[[], Labelling]
    ) -> None:
        self._collection = collection
        self._missing = missing
        self._labelling = labelling
        self._lesson: Lesson | None = None
        self._lock = threading.Lock()

    def ask[T](self, question: Callable[[Lesson], T]) -> T:
        """Labels that come in a burst wait for one fit, and share the next."""
        with self._lock:
            lesson = self._current()
            try:
                return question(lesson)
            except HomelearnError:
                # Looking at every file takes too long to do before each fit.
                index_of = self._collection.index_of
                labelled = lesson.labelling.join.labels_in(self._collection.source)
                self._missing.search(index_of[name] for name in labelled if name in index_of)
                return question(self._current())

    def _current(self) -> Lesson:
        labelling = self._labelling()
        if self._lesson is None or self._lesson.labelling.version != labelling.version:
            self._lesson = Lesson(labelling, self._collection)
        return self._lesson
