"""The book as a tab gets it: by the images' ids, and only what is new to that tab."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from homelearn.collection.images import Collection
from homelearn.labelling.book import Book
from homelearn.labelling.steps import BLANK, Mark, Step

STEPS_SHOWN = 100
# With its changes at hand, a tab shows a step's undoing before it is answered.
MOST_CHANGES_SENT = 32


class Mirror:
    def __init__(self, book: Book, collection: Collection) -> None:
        self._book = book
        self._collection = collection
        self._revision = -1
        self._marks: dict[str, Mark] = {}
        self._changed_at = np.full(len(collection), -1)

    def since(self, revision: int) -> dict[str, Any]:
        book = self._book
        self._follow()
        names = self._collection.embedded.paths
        by_mark = defaultdict(list)
        for image in np.flatnonzero(self._changed_at > revision).tolist():
            by_mark[self._marks.get(names[image], BLANK)].append(image)
        outside = Counter(book.mark(name).class_id for name in book.join.outside)
        return {
            "revision": book.revision,
            "classes": list(book.classes.values()),
            "marks": [{"after": mark._asdict(), "images": ids} for mark, ids in by_mark.items()],
            "labels_outside": {id: count for id, count in outside.items() if id},
            "lost": {"count": len(book.lost), "images": self._ids(book.lost)},
            "done": [self._listed(step) for step in book.memory.done[-STEPS_SHOWN:]],
            "undone": [self._listed(step) for step in book.memory.undone[-STEPS_SHOWN:]],
        }

    def images_of(self, step: Step) -> list[int]:
        """Those to return to."""
        if not step.heading.is_of_images:
            return []
        return self._ids(name for change in step.changes for name in change.images)

    def _listed(self, step: Step) -> dict[str, Any]:
        heading = step.heading
        changes = None
        if step.size <= MOST_CHANGES_SENT and heading.is_of_images:
            changes = [
                {
                    "before": change.before._asdict(),
                    "after": change.after._asdict(),
                    "images": self._ids(change.images),
                }
                for change in step.changes
            ]
        return {"id": heading.id, "tab": heading.tab, "words": heading.words, "changes": changes}

    def _follow(self) -> None:
        if self._revision == self._book.revision:
            return
        old = self._marks
        self._marks = self._with_inherited(self._book.marks)
        changed = [name for name, mark in self._marks.items() if old.get(name) != mark]
        self._revision = self._book.revision
        self._changed_at[self._ids([*changed, *old.keys() - self._marks.keys()])] = self._revision

    def _with_inherited(self, marks: dict[str, Mark]) -> dict[str, Mark]:
        """A tile has its image's label, unless it has its own."""
        source = self._collection.source
        inherited = {
            tile: marks[image]
            for tile, image in zip(source.names, source.cut_from, strict=False)
            if marks.get(image, BLANK).class_id and not marks.get(tile, BLANK).class_id
        }
        return marks | inherited if inherited else marks

    def _ids(self, names: Iterable[str]) -> list[int]:
        index_of = self._collection.index_of
        return [index_of[name] for name in names if name in index_of]
