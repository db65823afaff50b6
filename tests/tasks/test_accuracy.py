import numpy as np
import pytest
import torch
from images import blobs
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, recall_score

from homelearn.tasks.accuracy import by_class, interval, percent
from homelearn.tasks.folds import HeldOut, held_out_rounds, rounds_over_all
from homelearn.tasks.scores import score


def test_the_interval_is_clopper_and_pearsons_and_a_group_counts_once():
    hits = np.arange(30) < 21
    expected = 100 * np.array(binomtest(21, 30).proportion_ci())
    assert interval(hits, np.arange(30)) == pytest.approx(expected, abs=0.02)
    assert interval(hits.repeat(4), np.arange(30).repeat(4)) == pytest.approx(expected, abs=0.02)


def test_recalls_and_confusions_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 200, p=[0.7, 0.2, 0.1])
    predicted = np.where(rng.random(200) < 0.7, truth, 0)
    found = by_class("abc", truth, predicted, np.ones(200, bool), np.arange(200))
    recalls = [found.per_class[name]["recall"] / 100 for name in "abc"]
    assert recalls == pytest.approx(recall_score(truth, predicted, average=None), abs=1e-4)
    assert found.balanced_top1 / 100 == pytest.approx(
        balanced_accuracy_score(truth, predicted), abs=1e-4
    )
    missed = int(((truth == 1) & (predicted == 0)).sum())
    assert {"label": "b", "predicted": "a", "count": missed} in found.confusions


def test_a_row_that_cannot_be_tested_is_wrong_at_the_lower_end_and_right_at_the_upper():
    scores = torch.tensor([[1, 0, 0]] * 6 + [[0, 1, 0]] * 3 + [[1, 0, -torch.inf]])
    truth = torch.tensor([0] * 5 + [1] * 4 + [2])
    held_out = HeldOut(np.arange(10), scores, truth)
    ends = [100 * binomtest(8, 10).proportion_ci().low, 100 * binomtest(9, 10).proportion_ci().high]
    predicted, testable = held_out.predicted.numpy(), held_out.testable.numpy()
    tally = by_class("abc", truth.numpy(), predicted, testable, np.arange(10))
    assert (percent(held_out.hits.numpy()), tally.untested) == (80, ["c"])
    found = interval(held_out.hits.numpy(), np.arange(10), held_out.testable.numpy())
    assert found == pytest.approx(ends, abs=0.02)


@pytest.mark.parametrize(("count", "rounds"), [(50, 5), (3000, 2), (6000, 1)])
def test_folds_are_held_out_in_turn_until_a_thousand_rows_are_scored(count, rounds):
    found = torch.stack(held_out_rounds(torch.arange(count) % 2, np.arange(count)))
    assert found.sum(1).tolist() == [count // 5] * rounds
    assert found.sum(0).max() == 1
    assert held_out_rounds(torch.arange(count) % 2, np.zeros(count, int)) == []


@pytest.mark.parametrize(("count", "rounds"), [(60, 25), (6000, 5)])
def test_every_drawn_row_is_held_out_once_and_with_its_group(count, rounds):
    groups = np.where(np.arange(count) < 10, -1, np.arange(count) // 2)
    found = torch.stack(rounds_over_all(torch.arange(count) % 3, groups))
    assert len(found) == rounds
    assert found.sum(0).tolist() == [0] * 10 + [1] * (count - 10)
    assert torch.equal(found[:, ::2], found[:, 1::2])


def test_scores_find_the_planted_share_of_wrong_labels_within_a_narrow_interval():
    truth = np.arange(1200) % 3
    labels = torch.tensor(np.where(np.arange(1200) >= 1100, (truth + 1) % 3, truth))
    scores = score(blobs(truth, spread=0.2), labels, torch.arange(1200) >= 200)
    assert {scores.knn_top1, scores.linear_top1, *scores.few_labels_top1.values()} == {90}
    assert scores.intervals["knn_top1"] == pytest.approx([88, 91.8], abs=0.1)
