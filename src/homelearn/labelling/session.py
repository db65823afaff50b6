"""What the page shows: each answer comes from a task, on the labels as they are now."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from homelearn.commands.collection import Collection
from homelearn.commands.labels import Labels
from homelearn.commands.predicting import classify_places, predictions, write_predictions
from homelearn.commands.searching import Searcher
from homelearn.commands.selecting import worth_labelling
from homelearn.core.file_sets import saving_set
from homelearn.embeddings.classifying import Guesses
from homelearn.errors import HomelearnError
from homelearn.labelling.table import LabelTable
from homelearn.reports.pictures import picture
from homelearn.runs.model_folder import save_model
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.clusters import cluster_members, find_clusters
from homelearn.tasks.estimate import Estimate
from homelearn.tasks.neighbours import map_points
from homelearn.tasks.unit_rows import sample_of

T = TypeVar("T")
Answer = dict[str, Any]

A_PAGE = 48
A_GALLERY = 8
SUGGESTED = 32
SIMILAR = 12
MOST_MAPPED = 2000


@dataclass(frozen=True)
class Fit:
    revision: int
    labels: Labels
    classifier: Classifier | None = None
    estimate: Estimate | None = None
    guesses: Guesses | None = None
    """Of the unlabelled images."""


class Session:
    """An image's id is its place in the collection."""

    def __init__(self, collection: Collection, table: LabelTable) -> None:
        self._collection = collection
        self._table = table
        self._is_ready = False
        self._fit = Fit(-1, Labels(collection, None, []))
        self._fit_lock = threading.Lock()
        self._results: dict[str, Any] = {}
        self._locks = {name: threading.Lock() for name in ("clusters", "map", "search")}

    def load(self) -> None:
        self._paths = self._collection.embedded.paths
        self._places = {name: place for place, name in enumerate(self._paths)}
        self._is_ready = True

    @property
    def is_ready(self) -> bool:
        return self._is_ready

    def state(self) -> Answer:
        try:
            labels = self._table.labels()
            problem = ""
        except (HomelearnError, OSError) as error:
            labels = {}
            problem = str(error)
        return {
            "ready": self._is_ready,
            "problem": problem,
            "data": self._collection.source.description,
            "table": str(self._table.path),
            "images": len(self._paths) if self._is_ready else len(self._collection.source),
            "has_pictures": self._collection.reader is not None,
            "classes": sorted(Counter(labels.values()).items()),
            "revision": self._table.revision,
            "outside_edits": self._table.outside_edits,
        }

    def change(self, changes: Mapping[int, str | None]) -> Answer:
        named = {self._name(place): label and label.strip() for place, label in changes.items()}
        before = self._table.change(named)
        return {
            "before": {self._places[name]: label for name, label in before.items()}
        } | self.state()

    def rename(self, old: str, new: str) -> Answer:
        names = [name for name, label in self._table.labels().items() if label == old]
        return self.change({self._places[name]: new for name in names if name in self._places})

    def picture(self, place: int, side: int) -> bytes:
        self._name(place)
        if (reader := self._collection.reader) is None:
            raise HomelearnError("Embeddings hold no pixels.")
        item = next(self._collection.source.fetch([self._collection.embedded.indices[place]]))
        return picture(item, reader.embedder.preprocessing, side)

    def sample(self) -> Answer:
        return {"images": self.described(sample_of(len(self._paths), A_PAGE))}

    def clusters(self) -> Answer:
        galleries = [
            {"size": len(own), "images": self.described(own[:A_GALLERY])}
            for own in self._clusters()
        ]
        return {"clusters": galleries}

    def cluster(self, number: int, start: int) -> Answer:
        own = self._clusters()[number]
        return {"size": len(own), "images": self.described(own[start : start + A_PAGE])}

    def map(self) -> Answer:
        places = sample_of(len(self._paths), MOST_MAPPED)
        points = self._once("map", lambda: map_points(self._collection.rows[places]))
        cluster_of = np.empty(len(self._paths), int)
        for number, own in enumerate(self._clusters()):
            cluster_of[own] = number
        triples = zip(self.described(places), points, cluster_of[places].tolist(), strict=True)
        return {
            "points": [image | {"x": x, "y": y, "cluster": own} for image, (x, y), own in triples]
        }

    def similar(self, place: int) -> Answer:
        self._name(place)
        with self._locks["search"]:
            searcher = self._results.setdefault("search", Searcher.of(self._collection))
            found = searcher.nearest(self._collection.rows.raw(place), SIMILAR + 1)
        return {"images": self.described([other for other, _ in found if other != place][:SIMILAR])}

    def suggestions(self, skipped: list[int]) -> Answer:
        fit = self._current_fit()
        candidates = np.setdiff1d(fit.labels.unlabelled, skipped)
        count = min(SUGGESTED, len(candidates))
        chosen = (
            worth_labelling(fit.labels, candidates, count, fit.classifier) if count else candidates
        )
        return {"images": self.described(chosen)}

    def labelled(self, label: str, start: int) -> Answer:
        names = [n for n, own in self._table.labels().items() if own == label and n in self._places]
        return {
            "size": len(names),
            "images": self.described(self._places[n] for n in names[start:][:A_PAGE]),
        }

    def review(self) -> Answer:
        fit = self._current_fit()
        if not (fit.estimate and fit.guesses):
            return {"revision": fit.revision, "estimate": None}
        guesses = fit.guesses
        counts = np.bincount(guesses.classes[guesses.familiar], minlength=len(fit.estimate.classes))
        return {
            "revision": fit.revision,
            "estimate": fit.estimate,
            "counts": counts.tolist(),
            "doubtful": self.predicted("doubtful", "", 0),
            "unfamiliar": self.predicted("unfamiliar", "", 0),
        }

    def predicted(self, kind: str, label: str, start: int) -> Answer:
        """The "unfamiliar" or "doubtful", the least certain first; or a "class", the most."""
        fit = self._current_fit()
        if not (fit.classifier and (guesses := fit.guesses)):
            return {"size": 0, "images": []}
        is_wanted = guesses.familiar != (kind == "unfamiliar")
        order = guesses.confidences
        if kind == "class":
            is_wanted &= np.array(fit.classifier.classes)[guesses.classes] == label
            order = -order
        wanted = np.flatnonzero(is_wanted)
        shown = wanted[order[wanted].argsort(kind="stable")[start : start + A_PAGE // 3]]
        images = self.described(guesses.indices[shown])
        for image, own in zip(images, shown, strict=True):
            image["predicted"] = fit.classifier.classes[guesses.classes[own]]
            image["confidence"] = float(guesses.confidences[own])
        return {"size": len(wanted), "images": images}

    def save(self) -> Answer:
        fit = self._current_fit()
        stem = self._table.path.with_suffix("")
        if not (fit.classifier and fit.guesses):
            raise HomelearnError("Label some images first.")
        table = Path(f"{stem}-predictions.csv")
        folder = Path(f"{stem}-classifier")
        with saving_set(table.parent) as staging:
            found = predictions(fit.classifier, fit.guesses, self._paths, fit.estimate)
            write_predictions(staging / table.name, found)
        save_model(folder, self._collection.with_encoder(fit.classifier))
        return {"predictions": str(table), "classifier": str(folder)}

    def described(self, places: Iterable[int]) -> list[Answer]:
        labels = self._table.labels()
        own = [(int(p), self._name(p)) for p in places]
        return [{"id": place, "name": name, "label": labels.get(name)} for place, name in own]

    def _current_fit(self) -> Fit:
        """Labels that come in a burst wait for one fit, and share the next."""
        with self._fit_lock:
            self._table.labels()
            revision = self._table.revision
            named = self._table.labels()
            if self._fit.revision != revision:
                own = {self._places[k]: label for k, label in named.items() if k in self._places}
                labels = Labels(
                    self._collection, self._collection.with_labels(own) if own else None, []
                )
                self._fit = Fit(revision, labels)
                if own:
                    classifier, estimate = labels.fit()
                    guesses = classify_places(classifier, self._collection, labels.unlabelled)
                    self._fit = Fit(revision, labels, classifier, estimate, guesses)
            return self._fit

    def _clusters(self) -> list[list[int]]:
        return self._once(
            "clusters", lambda: cluster_members(*find_clusters(self._collection.rows, None))
        )

    def _once(self, name: str, work: Callable[[], T]) -> T:
        with self._locks[name]:
            if name not in self._results:
                self._results[name] = work()
        result: T = self._results[name]
        return result

    def _name(self, place: int) -> str:
        if not 0 <= place < len(self._paths):
            raise IndexError(place)
        return self._paths[place]
