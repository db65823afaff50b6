import numpy as np
import pytest
import torch
from images import blobs
from sklearn.metrics import average_precision_score
from test_classifier import fitted

from homelearn.tasks.propagation import Pool
from homelearn.tasks.rarity import Rarity, largest_share
from homelearn.tasks.unit_rows import directions


def sizes(rows, labels, count, groups=None):
    pool = Pool(torch.from_numpy(rows), count)
    units = directions(pool.rows[:count], pool.centre)
    groups = np.arange(count) if groups is None else groups
    return Rarity.of(units, torch.from_numpy(labels[:count]), groups, pool).sizes.tolist()


@pytest.mark.parametrize("count", [3, 20])
def test_the_bound_mostly_holds_a_planted_share_and_is_not_far_above_it(count):
    rng = np.random.default_rng(0)
    bounds = np.array([largest_share(rng.uniform(0, 0.02, count)) for _ in range(500)])
    assert (bounds >= 0.02).mean() > 0.8
    assert np.median(bounds) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_with_one_in_a_hundred_the_sure_guesses_are_right_and_some_are_sure(seed):
    """Like numbers of labels, and most kinds of the common class have few or none."""
    rng = np.random.default_rng(seed)
    kinds = np.r_[[0] * 20, rng.integers(1, 10, 20), [0] * 30, rng.integers(1, 10, 3000)]
    rows = blobs(kinds, features=64, spread=1.5, seed=seed)
    classifier, _ = fitted(rows, (kinds > 0).astype(int), 40)
    rare = classifier(torch.from_numpy(rows[40:])).probabilities[:, 0].numpy()
    is_rare = kinds[40:] == 0
    assert (rare > 0.9).sum() >= 5
    assert is_rare[rare > 0.9].mean() >= 0.8
    assert average_precision_score(is_rare, rare) > 0.85
    assert rare.sum() == pytest.approx(30, abs=25)


def test_examples_from_one_scene_do_not_cost_their_class_its_other_images():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    scenes = np.r_[labels[:30], 3 * rng.integers(10, size=870) + labels[30:]]
    scenes[1:30:3] = 3 * np.arange(10) + 1
    scenes[2:30:3] = 3 * np.arange(10) + 2
    rows = blobs(labels, 64, spread=0.5) + 0.7 * blobs(10 + scenes, 64, spread=0)
    assert sizes(rows, labels, 30)[0] < 0.5
    classifier, _ = fitted(rows, labels, 30)
    assert (classifier(torch.from_numpy(rows)).predicted.numpy() == labels).mean() > 0.98


def test_classes_of_one_size_are_not_rare_for_having_copies_or_labels_from_another_day():
    labels = np.arange(900) % 3
    rows = blobs(labels, spread=1.5)
    assert min(sizes(rows, labels, 30)) > 0.8
    copied = rows.copy()
    copied[:30:3] = rows[[0, 3]].repeat(5, 0)
    groups = np.arange(30)
    groups[::3] = np.repeat([0, 3], 5)
    assert sizes(copied, labels, 30)[0] < 0.1 < 0.5 < sizes(copied, labels, 30, groups)[0]
    rows[:30] += 3 * blobs([7], spread=0)
    assert min(sizes(rows, labels, 30)) > 0.6
