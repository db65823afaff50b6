"""One page's server side. An image's id is its index in the collection."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from homelearn.collection.images import Collection
from homelearn.core.text import printable
from homelearn.data.labels.editing import LabelFile
from homelearn.errors import HomelearnError
from homelearn.labelling.actions import Action, Actor
from homelearn.labelling.book import Book
from homelearn.labelling.classes import KEYS
from homelearn.labelling.learning import Labelling, Learner, Lesson
from homelearn.labelling.mirror import Mirror
from homelearn.labelling.missing import Missing
from homelearn.labelling.overview import Overview
from homelearn.labelling.saving import Results

Answer = dict[str, Any]

MOST_NAMED = 20
_OUTCOMES_KEPT = 200


class Session:
    # These need the embeddings, which `load` waits for.
    _actor: Actor
    _mirror: Mirror
    _unreadable: list[str]

    def __init__(self, collection: Collection, table: LabelFile) -> None:
        self.is_ready = False
        self._collection = collection
        self._book = Book(table, {*collection.source.names, *collection.source.cut_from})
        self._missing = Missing(collection)
        self.overview = Overview(collection, self._missing)
        self.learner = Learner(collection, self._missing, self._labelling)
        self._results = Results(table.path)
        self._drawn: set[int] = set()
        self._outcomes: dict[str, Answer] = {}
        self._lock = threading.Lock()

    def load(self) -> None:
        collection = self._collection
        self._actor = Actor(self._book, collection.embedded.paths, self._drawn)
        self._mirror = Mirror(self._book, collection)
        self._unreadable = [n for n in collection.source.names if n not in collection.index_of]
        self.is_ready = True

    def sync(self, revision: int = -1, action: Action | None = None, tab: str = "") -> Answer:
        """Takes the action once, however often it comes. Without an `outcome`, it was not taken."""
        source = self._collection.source
        table = self._book.table
        facts = {"ready": self.is_ready, "data": source.description, "table": str(table.path)}
        if not self.is_ready:
            return facts | {"images": len(source)}
        with self._lock:
            problem = ""
            try:
                self._book.refresh()
                if action and action.id not in self._outcomes:
                    self._take(action, tab)
            except (HomelearnError, OSError) as error:
                problem = error_text(error)
            missing = self._missing.current()
            paths = self._collection.embedded.paths
            return facts | {
                "problem": problem,
                "outcome": self._outcomes.get(action.id) if action else None,
                "book": self._mirror.since(revision) if revision != self._book.revision else None,
                "keys": KEYS,
                "version": self._version(missing),
                "outside_edits": table.outside_edits,
                "unmatched": _counted(self._book.join.unmatched),
                "unreadable": _counted([*self._unreadable, *(paths[i] for i in missing)]),
                "read_only": table.why_unwritable(),
                "results": self._results.state(self._version(missing)),
            }

    def queue(self, waiting: Sequence[int] = ()) -> list[int]:
        """The next round, without the images that a tab still has before it."""
        index_of = self._collection.index_of
        marks = self._book.marks.items()
        skipped = [index_of[n] for n, mark in marks if mark.note == "skipped" and n in index_of]
        queue, drawn = self.learner.ask(lambda lesson: lesson.next_round([*waiting, *skipped]))
        self._drawn.update(drawn)
        return queue

    def columns(self) -> list[Answer]:
        """The user's own, each with its distinct values, and an index into those for each image."""
        collection = self._collection
        source = self._book.join.applied_to(collection.source, ())
        columns = []
        for title, cells in source.columns.items():
            values = sorted(set(cells))
            code_of = {value: code for code, value in enumerate(values)}
            codes = np.array([code_of[cell] for cell in cells])[collection.in_source]
            columns.append({"title": title, "values": values, "codes": codes.tolist()})
        return columns

    def save(self) -> None:
        def save(lesson: Lesson) -> None:
            if lesson.fitted is None:
                raise HomelearnError("Label some images first.")
            self._results.save(lesson.fitted, lesson.labelling.version)

        self.learner.ask(save)

    def _take(self, action: Action, tab: str) -> None:
        """A table that cannot be written is no refusal: the tab keeps the action, and tries on."""
        with self._book.editing():
            try:
                step, left = self._actor.take(action, tab)
                outcome = {"images": self._mirror.images_of(step), "left": left}
            except HomelearnError as refusal:
                outcome = {"refusal": str(refusal)}
        self._outcomes[action.id] = outcome
        if len(self._outcomes) > _OUTCOMES_KEPT:
            del self._outcomes[next(iter(self._outcomes))]

    def _labelling(self) -> Labelling:
        with self._lock:
            self._book.refresh()
            missing = self._missing.current()
            ids = {each.name: id for id, each in self._book.classes.items()}
            return Labelling(self._version(missing), self._book.join, ids, missing)

    def _version(self, missing: tuple[int, ...]) -> str:
        """It changes with whatever a fit depends on."""
        return f"{self._book.table_revision} {hash(missing)}"


def error_text(error: Exception) -> str:
    if isinstance(error, OSError):
        return printable(f"{error.filename or 'A file'}: {error.strerror or error}")
    return printable(error)


def _counted(names: Sequence[str]) -> Answer:
    return {"count": len(names), "names": [printable(name) for name in names[:MOST_NAMED]]}
