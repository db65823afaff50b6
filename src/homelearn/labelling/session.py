"""What the page shows: each answer comes from the collection, on the labels as they are now."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from homelearn.collection.choosing import next_round
from homelearn.collection.counting import count_classes
from homelearn.collection.fitted import Fitted
from homelearn.collection.images import Collection
from homelearn.collection.opening_labels import labels_of_table
from homelearn.collection.prediction_table import write_predictions
from homelearn.collection.searching import Neighbours
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.joining import Join
from homelearn.errors import HomelearnError
from homelearn.labelling.sources import Sources
from homelearn.tasks.clusters import cluster_members, find_clusters
from homelearn.tasks.neighbours import map_points
from homelearn.tasks.unit_rows import sample_of

T = TypeVar("T")
Answer = dict[str, Any]

A_PAGE = 48
A_PAGE_OF_PREDICTIONS = 16
A_GALLERY = 8
SIMILAR = 12
MOST_MAPPED = 2000
MOST_ROWS_NAMED = 20


class _Fit(NamedTuple):
    revision: int
    fitted: Fitted | None = None


class Session:
    """An image's id is its index in the collection."""

    def __init__(self, collection: Collection, table: LabelFile) -> None:
        self.is_ready = False
        self._collection = collection
        self._table = table
        self._neighbours = Neighbours(collection)
        self._fit = _Fit(-1)
        self._shown: tuple[Join | None, Mapping[str, str]] = (None, {})
        self._sources = Sources()
        self._results: dict[str, Any] = {}
        self._locks = {name: threading.Lock() for name in ("fit", "clusters", "map", "search")}

    def load(self) -> None:
        self._paths = self._collection.embedded.paths
        self.is_ready = True

    def state(self) -> Answer:
        labels: Mapping[str, str] = {}
        unmatched: list[str] = []
        problem = ""
        try:
            labels = self._labels()
            unmatched = self._table.current().unmatched
        except (HomelearnError, OSError) as error:
            problem = str(error)
        return {
            "ready": self.is_ready,
            "problem": problem,
            "data": self._collection.source.description,
            "table": str(self._table.path),
            "images": len(self._paths) if self.is_ready else len(self._collection.source),
            "has_pictures": self._collection.reader is not None,
            "classes": sorted(Counter(labels.values()).items()),
            "unmatched": {"count": len(unmatched), "rows": unmatched[:MOST_ROWS_NAMED]},
            "revision": self._table.revision,
            "outside_edits": self._table.outside_edits,
        }

    def change(self, changes: Mapping[int, str | None]) -> Answer:
        names = {index: self._name(index) for index in changes}
        rows = self._table.current().rows
        sources = {
            name: self._sources.of(
                index, changes[index], rows.get(name), is_one_of_many=len(changes) > 1
            )
            for index, name in names.items()
        }
        named = {name: changes[index] for index, name in names.items()}
        return self._changed(self._table.change(named, sources))

    def rename(self, label: str, new_label: str) -> Answer:
        return self._changed(self._table.rename(label, new_label))

    def picture(self, index: int, side: int) -> bytes:
        self._name(index)
        return self._collection.picture(index, side)

    def sample(self) -> Answer:
        return {"images": self.described(sample_of(len(self._paths), A_PAGE))}

    def clusters(self) -> Answer:
        return {"clusters": [self._page(members, 0, A_GALLERY) for members in self._clusters()]}

    def cluster(self, number: int, start: int) -> Answer:
        return self._page(self._clusters()[number], start, A_PAGE)

    def map(self) -> Answer:
        mapped = sample_of(len(self._paths), MOST_MAPPED)
        points = self._once("map", lambda: map_points(self._collection.rows[mapped]))
        cluster_of = np.empty(len(self._paths), int)
        for number, members in enumerate(self._clusters()):
            cluster_of[members] = number
        images = self.described(mapped)
        for image, (x, y) in zip(images, points, strict=True):
            image.update(x=x, y=y, cluster=int(cluster_of[image["id"]]))
        return {"points": images}

    def similar(self, index: int) -> Answer:
        self._name(index)
        with self._locks["search"]:
            hits = self._neighbours.nearest(self._collection.rows.raw(index), SIMILAR + 1)
        others = [hit.image for hit in hits if hit.image != index]
        return {"images": self.described(others[:SIMILAR])}

    def suggestions(self, skipped: list[int]) -> Answer:
        labels = labels_of_table(self._collection, self._table.current())
        queue, drawn = next_round(labels, np.setdiff1d(labels.unlabelled, skipped))
        self._sources.drawn.update(drawn)
        return {"images": self.described(queue)}

    def labelled(self, label: str, start: int) -> Answer:
        index_of = self._collection.index_of
        names = [name for name, its_label in self._labels().items() if its_label == label]
        return self._page([index_of[name] for name in names if name in index_of], start, A_PAGE)

    def review(self) -> Answer:
        revision, fitted = self._current_fit()
        if fitted is None:
            return {"revision": revision, "estimate": None}
        tally = fitted.survey.tally if fitted.survey else None
        return {
            "revision": revision,
            "estimate": fitted.estimate,
            "counts": count_classes(fitted.predicted, fitted.classifier.classes, tally),
            "doubtful": self.predicted("doubtful", "", 0),
            "unfamiliar": self.predicted("unfamiliar", "", 0),
        }

    def predicted(self, kind: str, label: str, start: int) -> Answer:
        """The "unfamiliar" or "doubtful", the least certain first; or a "class", the most."""
        fitted = self._current_fit().fitted
        if fitted is None:
            return {"size": 0, "images": []}
        rows = fitted.predicted
        classes = fitted.classifier.classes
        is_wanted = ~rows.familiar if kind == "unfamiliar" else rows.familiar
        rank = rows.confidences
        if kind == "class":
            is_wanted = is_wanted & (np.array(classes)[rows.classes] == label)
            rank = -rank
        wanted = np.flatnonzero(is_wanted)
        ordered = wanted[rank[wanted].argsort(kind="stable")]
        shown = rows.at(ordered[start : start + A_PAGE_OF_PREDICTIONS])
        images = self.described(shown.indices)
        answers = zip(images, shown.named(classes), shown.confidences.tolist(), strict=True)
        for image, name, confidence in answers:
            image.update(predicted=name, confidence=confidence)
        if kind == "class":
            self._sources.shown_as.update(dict.fromkeys(shown.indices.tolist(), label))
        return {"size": len(wanted), "images": images}

    def save(self) -> Answer:
        fitted = self._current_fit().fitted
        if fitted is None:
            raise HomelearnError("Label some images first.")
        stem = self._table.path.with_suffix("")
        table = Path(f"{stem}-predictions.csv")
        folder = Path(f"{stem}-classifier")
        # Whatever refuses one of the two does so before either is replaced.
        check_replaceable(table.parent, [table.name])
        with saving_set(table.parent) as staging:
            write_predictions(staging / table.name, fitted.predictions())
            fitted.save(folder)
        return {"predictions": str(table), "classifier": str(folder)}

    def described(self, indices: Iterable[int]) -> list[Answer]:
        labels = self._labels()
        named = ((int(index), self._name(index)) for index in indices)
        return [{"id": index, "name": name, "label": labels.get(name)} for index, name in named]

    def _page(self, indices: list[int], start: int, size: int) -> Answer:
        return {"size": len(indices), "images": self.described(indices[start : start + size])}

    def _changed(self, before: Mapping[str, str | None]) -> Answer:
        index_of = self._collection.index_of
        by_id = {index_of[name]: label for name, label in before.items() if name in index_of}
        return {"before": by_id} | self.state()

    def _labels(self) -> Mapping[str, str]:
        join = self._table.current()
        if not self.is_ready:
            return join.labels_in(self._collection.source)
        shown_join, labels = self._shown
        if shown_join is not join:
            labels = join.labels_in(self._collection.source)
            if len(self._collection) < len(self._collection.source):
                # Nothing is learned from an unreadable image, so its label is not counted.
                readable = self._collection.index_of.keys() | join.outside
                labels = {name: label for name, label in labels.items() if name in readable}
            self._shown = (join, labels)
        return labels

    def _current_fit(self) -> _Fit:
        """Labels that come in a burst wait for one fit, and share the next."""
        with self._locks["fit"]:
            revision, join = self._table.revised()
            if self._fit.revision != revision:
                labels = labels_of_table(self._collection, join)
                self._fit = _Fit(revision, Fitted.to(labels) if labels.parts else None)
            return self._fit

    def _clusters(self) -> list[list[int]]:
        rows = self._collection.rows
        return self._once("clusters", lambda: cluster_members(*find_clusters(rows, None)))

    def _once(self, name: str, work: Callable[[], T]) -> T:
        with self._locks[name]:
            if name not in self._results:
                self._results[name] = work()
        result: T = self._results[name]
        return result

    def _name(self, index: int) -> str:
        if not 0 <= index < len(self._paths):
            raise IndexError(index)
        return self._paths[index]
