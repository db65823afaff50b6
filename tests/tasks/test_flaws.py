import numpy as np
import pytest
import torch
from images import blobs
from sklearn.linear_model import Ridge

from homelearn.tasks import flaws
from homelearn.tasks.flaws import label_doubts, oddness
from homelearn.tasks.index import neighbour_graph
from homelearn.tasks.unit_rows import UnitRows

LABELS = np.arange(90) % 3


def test_rows_of_a_planted_direction_or_length_are_the_oddest():
    table = blobs(LABELS, spread=0.3)
    table[5] = blobs([9], spread=0)[0]
    table[8] *= 0.2
    found = oddness(UnitRows(table), neighbour_graph(UnitRows(table), 10))
    assert set(found.topk(2).indices.tolist()) == {5, 8}
    assert float(found.median()) == pytest.approx(1, abs=0.1)


def test_without_votes_a_doubt_is_that_of_a_ridge_regression_on_the_other_rows():
    rows = UnitRows(blobs(LABELS, spread=2))
    doubts, _ = label_doubts(rows, torch.from_numpy(LABELS), torch.full((90, 1), -1))
    inputs, targets = np.c_[rows[:], np.ones(90)], np.eye(3)[LABELS]
    for row in (0, 40, 89):
        model = Ridge(flaws.RIDGE + 90 * flaws.RIDGE_A_ROW, fit_intercept=False)
        scores = model.fit(np.delete(inputs, row, 0), np.delete(targets, row, 0)).predict(
            inputs[[row]]
        )[0]
        expected = np.delete(scores, LABELS[row]).max() - scores[LABELS[row]]
        assert float(doubts[row]) == pytest.approx(expected, abs=1e-3)


def test_only_planted_wrong_labels_are_doubted_and_their_true_class_is_suggested():
    rows, labels = UnitRows(blobs(LABELS, spread=0.5)), torch.tensor(LABELS)
    labels[[4, 50]] = 0
    doubts, suggested = label_doubts(rows, labels, labels[neighbour_graph(rows, 10).indices])
    assert (doubts > 0).nonzero().flatten().tolist() == [4, 50]
    assert suggested[[4, 50]].tolist() == [1, 2]
