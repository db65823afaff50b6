"""All the scores of one set of features."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from homelearn.core.results import Blocks, Result, Table
from homelearn.core.seeds import generator
from homelearn.tasks.knn import accuracy, knn_votes
from homelearn.tasks.probe import Features, ProbeFitter

SHOTS = (1, 5, 20)
DRAWS = 10

_TITLES = {
    "knn_top1": "kNN",
    "knn_top5": "kNN, top-5",
    "linear_top1": "Linear probe",
    "linear_top5": "Linear probe, top-5",
}


class Scores(Result):
    """Percent correct. Top-5 needs more than five classes."""

    knn_top1: float
    knn_top5: float | None = None
    linear_top1: float
    linear_top5: float | None = None
    few_labels_top1: dict[str, float]

    def by_title(self) -> dict[str, float]:
        few = self.few_labels_top1.items()
        return {title: self[key] for key, title in _TITLES.items() if key in self} | {
            f"{count} label{'s' * (count != '1')} a class": value for count, value in few
        }

    def blocks(self) -> Blocks:
        return [score_table({"": self})]


def number_classes(labels: Iterable[str | None]) -> tuple[list[str], Tensor]:
    """The sorted class names, and each label's place among them."""
    texts = [str(label) for label in labels]
    places = {name: place for place, name in enumerate(sorted(set(texts)))}
    return list(places), torch.tensor([places[text] for text in texts], dtype=torch.int64)


def score(
    features: Features, labels: Tensor, is_test: Tensor, shots: Sequence[int] = SHOTS
) -> Scores:
    """Percent correct on the `is_test` rows, from the labels of the other rows."""
    features, classes = torch.as_tensor(features), int(labels.max()) + 1
    known, known_labels = features[~is_test], labels[~is_test]
    unknown, truth = features[is_test], labels[is_test]
    fitter = ProbeFitter(known)
    guesses = {
        "knn": knn_votes(known, known_labels, unknown, classes),
        "linear": fitter.fit(known, known_labels, classes)(unknown),
    }
    scores = {
        f"{name}_top{top}": round(accuracy(guess, truth, top), 2)
        for name, guess in guesses.items()
        for top in ((1, 5) if classes > 5 else (1,))
    }

    by_class = [np.flatnonzero(known_labels == label) for label in known_labels.unique()]

    def with_few(count: int, draw: int) -> float:
        rng = generator(0, "few labels", count, draw)
        rows = torch.from_numpy(np.concatenate([rng.permutation(own)[:count] for own in by_class]))
        return accuracy(fitter.fit(known[rows], known_labels[rows], classes)(unknown), truth)

    few = {
        str(count): round(float(np.mean([with_few(count, draw) for draw in range(DRAWS)])), 2)
        for count in shots
        if count <= np.median([len(own) for own in by_class])
    }
    return Scores(**scores, few_labels_top1=few)


def score_table(columns: Mapping[str, Scores]) -> Table:
    titled = [scores.by_title() for scores in columns.values()]
    rows = [[title, *(f"{each[title]:.1f}" for each in titled)] for title in titled[0]]
    return [["Accuracy, %", *columns], *rows]
