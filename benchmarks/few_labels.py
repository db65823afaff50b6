"""From few labels to a classifier: `select`, `predict` and `cluster`, beside the usual way.

python benchmarks/few_labels.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

Labels come from the training split, and the test split is scored. The usual way draws them at
random, and fits scikit-learn's standardised logistic regression to the backbone as published.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from shared_sets import FIVE, Set, run_parts, subset
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import homelearn
from homelearn.embeddings.rows import Embeddings
from homelearn.tasks.calibration import calibration_error

PLOT = Path(__file__).parents[1] / "docs" / "images" / "labels.png"
A_CLASS, BUDGET = (1, 2, 5, 10, 20, 50), 5
STRANGERS_A_SET = 40


def chosen(pool: Embeddings, count: int, known: np.ndarray = ()) -> np.ndarray:
    places = {path: place for place, path in enumerate(pool.paths)}
    if count + len(known) > 0.8 * len(places):
        return np.arange(len(places))
    labelled = subset(pool, known) if len(known) else None
    new = homelearn.select(
        subset(pool, np.setdiff1d(range(len(places)), known)), count=count, labelled=labelled
    )
    return np.array([*known, *(places[path] for path in new.paths)])


def ours(pool: Embeddings, known: np.ndarray, test: Embeddings) -> dict[str, float]:
    """The classifier sees the pool unlabelled, is saved, and then meets the test images."""
    with tempfile.TemporaryDirectory() as folder:
        rest = subset(pool, np.setdiff1d(range(1, len(pool.paths)), known).tolist() or [0])
        homelearn.predict(rest, labelled=subset(pool, known), save=folder)
        guesses = homelearn.load(folder).predict(test.embeddings)
    hits = np.equal(guesses, test.labels)
    return {
        "balanced": 100 * balanced_accuracy_score(test.labels, guesses),
        "calibration_error": calibration_error(np.array(guesses.confidences), hits),
    }


def curves(own: Set) -> dict[str, list[float]]:
    pool, test, (rows, anchor) = own.embedded("train"), own.embedded("test"), own.anchored()
    is_test, labels = np.equal(rows.splits, "test"), np.array(rows.labels)
    classes, rng = len(set(pool.labels)), np.random.default_rng(0)

    def drawn(count: int) -> np.ndarray:
        return rng.permutation(len(pool.paths))[: count * classes]

    def usual(count: int) -> float:
        known = rng.permutation(np.flatnonzero(~is_test))[: count * classes]
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        model.fit(anchor[known], labels[known])
        return 100 * balanced_accuracy_score(test.labels, model.predict(anchor[is_test]))

    at_once, rounds, known = [ours(pool, chosen(pool, n * classes), test) for n in A_CLASS], [], []
    for count in A_CLASS:
        known = chosen(pool, count * classes - len(known), known)
        rounds.append(ours(pool, known, test)["balanced"])
    found = {
        "The usual way": [np.mean([usual(n) for _ in range(5)]) for n in A_CLASS],
        "predict, random labels": [
            np.mean([ours(pool, drawn(n), test)["balanced"] for _ in range(2)]) for n in A_CLASS
        ],
        "predict, select once": [each["balanced"] for each in at_once],
        "predict, select in rounds": rounds,
        "calibration error": [each["calibration_error"] for each in at_once],
    }
    return {name: np.round(values, 3).tolist() for name, values in found.items()}


def strangers(own: Set) -> dict[str, float]:
    """The test images are classified with others mixed in: of the other sets, or of one class."""
    pool, test, rng = own.embedded("train"), own.embedded("test"), np.random.default_rng(0)
    others = [
        sorted(own.folder.with_name(name).glob("test/*/*")) for name in FIVE if name != own.name
    ]
    files = [
        each[place] for each in others for place in rng.choice(len(each), STRANGERS_A_SET, False)
    ]
    foreign, known = homelearn.embed(own.run, files), chosen(pool, BUDGET * len(set(pool.labels)))
    lists = {key: test[key] + foreign[key] for key in test if key != "embeddings"}
    mixed = replace(test, embeddings=np.concatenate([test.embeddings, foreign.embeddings]), **lists)

    def marked(data: Embeddings, known: np.ndarray, paths: list[str]) -> float:
        found = homelearn.predict(data, labelled=subset(pool, known))
        return round(1 - float(np.array(found.familiar)[np.isin(found.paths, paths)].mean()), 3)

    left_out = [
        marked(
            test,
            known[np.array(pool.labels)[known] != name],
            np.array(test.paths)[np.equal(test.labels, name)],
        )
        for name in rng.choice(sorted(set(test.labels)), 5, False)
    ]
    return {
        "other sets": marked(mixed, known, foreign.paths),
        "own": marked(mixed, known, test.paths),
        "an unlabelled class": round(float(np.mean(left_out)), 3),
    }


def clusters(own: Set) -> dict[str, float]:
    """Adjusted mutual information with the classes, for their true number and for our own."""
    rows, anchor = own.anchored()
    label_of, found = dict(zip(rows.paths, rows.labels, strict=True)), {}
    for name, count in (("true count", len(set(rows.labels))), ("fitted count", None)):
        kinds = homelearn.cluster(rows, count=count)
        theirs = KMeans(len(kinds.sizes), n_init=3, random_state=0).fit_predict(anchor)
        scores = [
            adjusted_mutual_info_score([label_of[path] for path in kinds.paths], kinds.clusters),
            adjusted_mutual_info_score(rows.labels, theirs),
        ]
        found[name] = [len(kinds.sizes), *np.round(scores, 2).tolist()]
    return found


def plot(results: dict[str, dict]) -> None:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    ways = [way for way in results[FIVE[0]]["curves"] if way != "calibration error"]
    mean = {way: np.mean([results[name]["curves"][way] for name in FIVE], 0) for way in ways}
    panels = {"Mean of the five": mean} | {name: results[name]["curves"] for name in FIVE}
    for panel, (title, own) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        for way in ways:
            panel.plot(A_CLASS, own[way], "o-", markersize=3, label=way)
        panel.set(title=title, xscale="log")
        panel.set_xticks(A_CLASS, map(str, A_CLASS))
        panel.grid(alpha=0.3)
    figure.axes[0].legend(fontsize="small")
    figure.supxlabel("Labels, as a multiple of the number of classes", fontsize="medium")
    figure.supylabel("Balanced accuracy, %", fontsize="medium")
    figure.savefig(PLOT, dpi=100)
    print({way: own.round(1).tolist() for way, own in mean.items()})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (curves, strangers, clusters)}
    results = run_parts("few_labels", __doc__, parts)
    if all("curves" in results.get(name, {}) for name in FIVE):
        plot(results)
