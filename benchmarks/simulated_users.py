"""Simulated users label through `select` and the page's queue. Do the printed figures hold?

python benchmarks/simulated_users.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

Each user has a random 90% of a set's test split, and labels without a mistake.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from shared_sets import FIVE, Set, run_parts, subset
from sklearn.metrics import average_precision_score

import homelearn
from homelearn.collection.images import ready_collection
from homelearn.collection.predictions import Predictions
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.options import NO_OPTIONS
from homelearn.embeddings.rows import Embeddings
from homelearn.labelling.actions import Group, Label
from homelearn.labelling.session import Session
from homelearn.labelling.steps import LabelClass, new_id
from homelearn.tasks.calibration import calibration_error

SIX = (*FIVE, "steel")
DRAWS, PAGE_DRAWS, RARE_DRAWS = 200, 100, 20
RANDOM, A_CLASS, FIELDS = 50, 5, 8


class User:
    def __init__(self, images: Embeddings, folder: Path, rng: np.random.Generator) -> None:
        self.images = images
        self.truth = dict(zip(images.paths, images.labels, strict=True))
        self.classes = sorted(set(images.labels))
        self.table = folder / "labels.csv"
        # Each class has its own odds of lying in each field, so the fields' mixes differ widely.
        odds = dict(
            zip(self.classes, rng.dirichlet([0.3] * FIELDS, len(self.classes)), strict=True)
        )
        self.fields = {
            path: str(rng.choice(FIELDS, p=odds[self.truth[path]])) for path in self.truth
        }
        self.labels: dict[str, tuple[str, str]] = {}

    def label(self, paths: list[str], source: str) -> None:
        self.labels |= {path: (self.truth[path], source) for path in paths}

    def select(self, count: int, random: bool = False) -> None:
        labelled = self._written() if self.labels else None
        chosen = homelearn.select(self.images, count=count, labelled=labelled, random=random)
        self.label(chosen.paths, chosen.label_source)

    def use_the_page(self, random: int) -> None:
        """Labels what the queue offers, in its order, until enough of that was random."""
        collection = ready_collection(self.images)
        table = LabelFile(self.table, collection.locator, NO_OPTIONS, may_be_new=True)
        session = Session(collection, table)
        session.load()
        while True:
            offered = session.queue()
            names = [collection.embedded.paths[image] for image in offered]
            classes = (LabelClass(self.truth[name], self.truth[name], "", 0) for name in names)
            groups = [Group(to, [image]) for to, image in zip(classes, offered, strict=True)]
            session.sync(action=Label(groups, in_queue=True, id=new_id()))
            rows = table.current().rows
            for name in names:
                self.label([name], rows[name].source)
                if sum(source == "random" for _, source in self.labels.values()) == random:
                    return

    def predict(self) -> Predictions:
        return homelearn.predict(self.images, labelled=self._written(), by="field")

    def _written(self) -> Path:
        with self.table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["path", "label", "label_source", "field"])
            for path, field in self.fields.items():
                writer.writerow([path, *self.labels.get(path, ("", "")), field])
        return self.table


def checks(user: User, found: Predictions) -> Iterator[tuple[str, float]]:
    truth = np.array([user.truth[path] for path in found.paths])
    hits = truth == np.array(found.predicted)
    yield "accuracy", 100 * hits.mean()
    yield "calibration error", calibration_error(np.array(found.confidences), hits)
    if found.accuracy is None:
        return

    def holds(interval: list[float], value: float) -> float:
        return 100.0 * (interval[0] <= round(value, 2) <= interval[1])

    yield "accuracy held", holds(found.accuracy_interval, 100 * hits.mean())
    yield "width", np.ptp(found.accuracy_interval)
    recalls = {name: 100 * hits[truth == name].mean() for name in found.classes if name in truth}
    for name, recall in recalls.items():
        if found.per_class[name]["interval"]:
            yield "recalls held", holds(found.per_class[name]["interval"], recall)
    weakest = found.estimate.weakest
    yield "wrongly called weakest", 100.0 * (recalls.get(weakest, 0) > min(recalls.values()))
    usual = len(truth) / len(user.classes) / 100
    for name, count in found.counts.items():
        true_count = np.sum(truth == name)
        yield "counts held", holds(count["interval"], true_count)
        yield "width of counts", np.ptp(count["interval"]) / usual
        yield "error of counts", abs(count["count"] - true_count) / usual
        yield "error of plain counts", abs(count["predicted"] - true_count) / usual
    fields = np.array(found.columns["field"])
    for field, counts in found.counts_by.items():
        for name, count in counts.items():
            true_count = np.sum(truth[fields == field] == name)
            # Elsewhere the class is absent and plainly so, which would flatter the share.
            if true_count or count["predicted"]:
                yield "counts by field held", holds(count["interval"], true_count)


def through_select(user: User) -> Iterator[tuple[str, Predictions]]:
    user.select(A_CLASS * len(user.classes))
    yield "chosen alone", user.predict()
    user.select(RANDOM, random=True)
    before = user.predict()
    yield "chosen, then random", before
    surest = list(zip(before.paths, before.predicted, strict=True))[len(before.paths) // 3 :]
    user.labels |= {path: (name, "accepted") for path, name in surest}
    after = user.predict()
    assert after.accuracy <= before.accuracy
    yield "then two thirds accepted", after


def at_random(user: User) -> Iterator[tuple[str, Predictions]]:
    user.select(RANDOM, random=True)
    yield "random alone", user.predict()


def on_the_page(user: User) -> Iterator[tuple[str, Predictions]]:
    user.use_the_page(RANDOM)
    yield "the page's queue", user.predict()


def simulated(way: Callable, own: Set) -> dict[str, dict[str, float]]:
    images = own.embedded("test")
    values = defaultdict(lambda: defaultdict(list))
    for draw in range(PAGE_DRAWS if way is on_the_page else DRAWS):
        rng = np.random.default_rng(draw)
        some = subset(images, rng.permutation(len(images.paths))[: 9 * len(images.paths) // 10])
        with tempfile.TemporaryDirectory() as folder:
            user = User(some, Path(folder), rng)
            for stage, found in way(user):
                for measure, value in checks(user, found):
                    values[stage][measure].append(value)
    return {
        stage: {measure: round(float(np.mean(each)), 3) for measure, each in measures.items()}
        for stage, measures in values.items()
    }


def rare(own: Set) -> dict[str, dict[str, float]]:
    """One class is 1% of the unlabelled images, of both splits. Labels have no source."""
    whole = own.embedded()
    labels = np.array(whole.labels)
    classes = np.unique(labels)
    totals = defaultdict(lambda: defaultdict(float))
    for draw in range(RARE_DRAWS):
        rng = np.random.default_rng(draw)
        name = classes[draw % len(classes)]
        for is_binary, count in ((False, 5), (True, 20), (True, 5)):
            names = np.where(labels == name, name, "other") if is_binary else labels
            members = [rng.permutation(np.flatnonzero(names == each)) for each in np.unique(names)]
            known = np.concatenate([each[:count] for each in members])
            others = np.setdiff1d(np.flatnonzero(labels != name), known)
            few = rng.permutation(np.setdiff1d(np.flatnonzero(labels == name), known))
            few = few[: len(others) // 99]
            named = replace(whole, labels=names.tolist())
            images = subset(named, np.r_[few, others])
            found = homelearn.predict(images, labelled=subset(named, known))
            is_rare = np.isin(found.paths, images.paths[: len(few)])
            is_guess = np.equal(found.predicted, name)
            is_sure = is_guess & (np.array(found.confidences) > 0.9)
            scores = found.probabilities[:, found.classes.index(name)]
            total = totals[f"{count} labels {'of it and of the rest' if is_binary else 'a class'}"]
            total["images"] += len(few)
            total["sure"] += int(is_sure.sum())
            total["sure and right"] += int(is_rare[is_sure].sum())
            total["found"] += int(is_rare[is_guess].sum())
            total["average precision"] += average_precision_score(is_rare, scores) / RARE_DRAWS
    return {case: {name: round(v, 3) for name, v in each.items()} for case, each in totals.items()}


if __name__ == "__main__":
    ways = {
        way.__name__: partial(simulated, way) for way in (through_select, at_random, on_the_page)
    }
    run_parts("simulated_users", __doc__, ways | {"rare": rare}, SIX)
