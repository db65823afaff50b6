"""All the scores of one set of features."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.evaluation.knn import accuracy, knn_votes
from homelearn.evaluation.probe import ProbeFitter

SHOTS = (1, 5, 20)
DRAWS = 10

Scores = dict[str, Any]


def number_classes(labels: Iterable[str | None]) -> tuple[list[str], Tensor]:
    """The sorted class names, and each label's place among them."""
    texts = [str(label) for label in labels]
    places = {name: place for place, name in enumerate(sorted(set(texts)))}
    return list(places), torch.tensor([places[text] for text in texts], dtype=torch.int64)


def score(
    features: Tensor, labels: Tensor, is_test: Tensor, shots: Sequence[int] = SHOTS
) -> Scores:
    """Percent correct on the `is_test` rows, from the labels of the other rows."""
    classes = int(labels.max()) + 1
    known, known_labels = features[~is_test], labels[~is_test]
    unknown, truth = features[is_test], labels[is_test]
    fitter = ProbeFitter(known)
    guesses = {
        "knn": knn_votes(known, known_labels, unknown, classes),
        "linear": fitter.fit(known, known_labels, classes)(unknown),
    }
    scores: Scores = {
        f"{name}_top{top}": round(accuracy(guess, truth, top), 2)
        for name, guess in guesses.items()
        for top in ((1, 5) if classes > 5 else (1,))
    }

    by_class = [np.flatnonzero(known_labels == label) for label in known_labels.unique()]

    def with_few(count: int, draw: int) -> float:
        rng = generator(0, "few labels", count, draw)
        rows = torch.from_numpy(np.concatenate([rng.permutation(own)[:count] for own in by_class]))
        return accuracy(fitter.fit(known[rows], known_labels[rows], classes)(unknown), truth)

    scores["few_labels_top1"] = {
        str(count): round(float(np.mean([with_few(count, draw) for draw in range(DRAWS)])), 2)
        for count in shots
        if count <= np.median([len(own) for own in by_class])
    }
    return scores


def score_rows(scores: Scores) -> dict[str, float]:
    """The scores under the names that people read."""
    names = {"knn_top1": "kNN", "knn_top5": "kNN, top-5", "linear_top1": "Linear probe"}
    names["linear_top5"] = "Linear probe, top-5"
    rows = {name: scores[key] for key, name in names.items() if key in scores}
    for count, value in scores["few_labels_top1"].items():
        rows[f"{count} label{'s' * (count != '1')} a class"] = value
    return rows
