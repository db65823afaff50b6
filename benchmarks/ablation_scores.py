"""One variant's measures, in percent, as JSON. `ablation.py` runs it on an edited source."""

import json
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import homelearn
from homelearn.embeddings.rows import Embeddings
from homelearn.tasks.copies import find_copies

Measures = Iterator[tuple[str, float]]


def predict(known: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's class, and whether it is marked."""

    def embedded(table: np.ndarray, names: list) -> Embeddings:
        indices = list(range(len(table)))
        lists = {"splits": ["train"] * len(table), "groups": [None] * len(table), "labels": names}
        return Embeddings(embeddings=table, indices=indices, paths=list(map(str, indices)), **lists)

    data, labelled = embedded(rows, [None] * len(rows)), embedded(known, labels.tolist())
    result = homelearn.predict(data, labelled=labelled)
    order = np.argsort(list(map(int, result.paths)))
    return np.array(result.predicted)[order], ~np.array(result.familiar)[order]


def classifier(case: dict) -> Measures:
    """Balanced accuracy on the unlabelled images, by labels as a multiple of the classes."""
    classes = len(set(case["labels"]))

    def accuracy(pool: np.ndarray, known: np.ndarray) -> float:
        rest = np.delete(pool, known)
        rows, labels = case["rows"], case["labels"]
        hits = predict(rows[pool[known]], labels[pool[known]], rows[rest])[0] == labels[rest]
        return np.mean([hits[labels[rest] == name].mean() for name in set(labels[rest])])

    for pool, chosen in case["draws"]:
        yield "2 at random", accuracy(pool, np.arange(2 * classes))
        yield "5 chosen", accuracy(pool, chosen[5])
        yield "5 at random", accuracy(pool, np.arange(5 * classes))
        yield "50 at random", accuracy(pool, np.arange(min(50 * classes, 3 * len(pool) // 4)))
        for small in np.array_split(pool, 4):
            yield (
                "3, of 6 images",
                accuracy(small[: 6 * classes], np.arange(min(3 * classes, len(small) // 2))),
            )


def outliers(case: dict) -> Measures:
    """The share that is marked, of 700 images that are not labelled and some others."""
    rows, labels, rng = case["rows"], case["labels"], np.random.default_rng(0)
    for draw, (pool, chosen) in enumerate(case["draws"]):
        new = rng.permutation(np.setdiff1d(np.arange(len(rows)), pool))[:700]
        for known in (pool[chosen[2]], pool[chosen[5]]):
            _, marked = predict(rows[known], labels[known], np.r_[rows[new], case["foreign"]])
            yield "Own images", marked[: len(new)].mean()
            yield "Other sets", marked[len(new) :].mean()
            for name in rng.choice(np.unique(labels[new]), 2, False):
                others = known[labels[known] != name]
                _, marked = predict(rows[others], labels[others], rows[new])
                yield "An unlabelled class", marked[labels[new] == name].mean()
        many = pool[: 20 * len(set(labels))]
        yield "Own, 20 labels a class", predict(rows[many], labels[many], rows[new])[1].mean()
        # Five labelled images of another set stand for a rare, unusual class.
        rare = np.array_split(case["foreign"], 5)[draw]
        names = np.append(labels[known], ["rare"] * 5)
        _, marked = predict(np.r_[rows[known], rare[:5]], names, np.r_[rows[new], rare[5:]])
        yield "Own, of a rare class", marked[len(new) :].mean()
        for name in rng.choice(labels[new], 2):
            one = pool[labels[pool] == name][:30]
            _, marked = predict(rows[one], labels[one], rows[new])
            yield "One class labelled: its own", marked[labels[new] == name].mean()
            yield "The other classes", marked[labels[new] != name].mean()


def copies(case: dict) -> Measures:
    def found(rows: np.ndarray, fingerprints: np.ndarray | None, originals: np.ndarray) -> float:
        groups = find_copies(rows, fingerprints)
        return np.mean(groups[-len(originals) :] == groups[originals])

    rows, fingerprints, originals = case["sharp"]
    count = len(rows) - len(originals)
    groups = find_copies(rows, fingerprints)
    yield "Copies found", np.mean(groups[count:] == groups[originals])
    yield "Other images joined", 1 - len(set(groups[:count])) / count
    yield "Found, if all are blurred", found(*case["blurred"])
    yield "Found without pixels", found(rows, None, originals)
    frames = rows[0] + np.random.default_rng(0).normal(0, 0.02 * rows.std(), (100, rows.shape[1]))
    yield "Of 100 like frames", found(np.r_[rows, np.float32(frames)], None, np.zeros(100, int))


if __name__ == "__main__":
    study = {each.__name__: each for each in (classifier, outliers, copies)}[sys.argv[1]]
    by_set = defaultdict(list)
    for file in sys.argv[2:]:
        by_draw = defaultdict(list)
        for measure, value in study(pickle.loads(Path(file).read_bytes())):
            by_draw[measure].append(value)
        for measure, values in by_draw.items():
            by_set[measure].append(round(100 * float(np.mean(values)), 1))
    print(json.dumps(by_set))
