import numpy as np
import pytest
import torch
from images import blobs
from scipy.stats import norm
from test_classifier import examples, fitted

from homelearn.tasks.estimate import of_labels_alone
from homelearn.tasks.outliers import (
    DISTANCE_FENCE,
    FALSE_ALARMS,
    LENGTH_FENCE,
    OutlierDetector,
    upper_fence,
)


def familiar(classifier, rows):
    return float(classifier(torch.from_numpy(rows))[2].float().mean())


@pytest.mark.parametrize(("ranges", "beyond"), [(DISTANCE_FENCE, 0.0215), (LENGTH_FENCE, 0.001)])
def test_a_fence_leaves_out_its_share_of_a_normal_distribution(ranges, beyond):
    assert norm.sf(upper_fence(torch.randn(200_000), ranges)) == pytest.approx(beyond, rel=0.1)


def test_the_score_is_the_lower_of_that_by_distance_and_that_by_length():
    detector = OutlierDetector(torch.eye(2, 3), torch.tensor(0.1), torch.tensor([[0.5, 2]]).log())
    rows = torch.tensor([[0.8, 0, 0.6], [0, 8, 0], [0.1, 0, 0], [0, 0.96, 0.28]])
    assert detector(rows, torch.zeros(4, dtype=int)).tolist() == pytest.approx([0.5, 0.25, 0.2, 2])


@pytest.mark.parametrize("classes", [1, 3])
def test_rows_of_another_direction_or_length_are_marked_and_unsure(classes):
    labels = np.arange(400) % classes
    rows = blobs(labels, spread=0.5)
    outliers = np.concatenate([blobs(np.full(40, 9), spread=0.5), 0.2 * rows[:10], 5 * rows[:10]])
    classifier, _ = fitted(np.concatenate([rows, outliers]), labels, 60)
    assert familiar(classifier, outliers) == 0
    assert classifier(torch.from_numpy(outliers))[1].max() < 0.5
    assert familiar(classifier, blobs(labels, spread=0.5, seed=1)) > 0.9
    estimate = of_labels_alone(examples(rows[:60], labels[:60]))
    assert (estimate.accuracy is None) == (classes == 1)


def test_the_distance_marks_the_share_of_new_rows_that_it_is_meant_to():
    labels = np.arange(3000) % 2
    units = (
        rows / np.linalg.norm(rows, axis=1, keepdims=True)
        for rows in (blobs(labels), blobs(labels, seed=1))
    )
    classifier, _ = fitted(next(units), labels, 40)
    assert 1 - familiar(classifier, next(units)) == pytest.approx(FALSE_ALARMS, abs=0.02)


def test_three_labels_a_class_mark_outliers_and_few_others():
    labels, shares = np.arange(36) % 3, []
    for seed in range(30):
        rows = blobs(labels, spread=0.5, seed=seed)
        classifier, _ = fitted(rows, labels, 9)
        others = blobs(np.arange(9, 20), spread=0.5, seed=seed)
        shares.append([familiar(classifier, each) for each in (rows[9:], others, 3 * rows)])
    assert np.mean(shares, 0) == pytest.approx([1, 0, 0], abs=0.1)


def test_a_rare_class_of_an_unusual_length_is_familiar():
    labels = np.append([2] * 4, np.arange(300) % 2)
    shortened = np.where(labels == 2, 0.4, 1).astype("f")[:, None]
    classifier, _ = fitted(shortened * blobs(labels, spread=0.3), labels, 44)
    # Its four labels also leave some of it too far away.
    assert familiar(classifier, 0.4 * blobs(np.full(50, 2), spread=0.3, seed=1)) > 0.75
    assert familiar(classifier, 0.4 * blobs(np.full(50, 0), spread=0.3, seed=1)) == 0


def test_rows_between_the_labels_of_a_wide_class_are_familiar():
    """One draw moves by several points with where its 16 labels fall, so this is a mean."""
    shares = []
    for rng in map(np.random.default_rng, range(8)):
        phases = rng.uniform(0, 1, (2000, 2)) @ rng.normal(0, 3, (2, 32))
        rows = np.hstack([np.sin(phases), np.cos(phases)]).astype(np.float32)
        shares.append(familiar(fitted(rows, np.zeros(2000, int), 16)[0], rows))
    assert np.mean(shares) > 0.88


def test_many_frames_of_few_scenes_do_not_make_the_next_scene_unfamiliar():
    labels, rng = np.arange(60) % 2, np.random.default_rng(0)
    frames = blobs(labels, spread=0.5).repeat(8, 0) + rng.normal(0, 0.15, (480, 32))
    classifier, _ = fitted(frames.astype(np.float32), labels.repeat(8), 480)
    assert familiar(classifier, blobs(labels, spread=0.5, seed=1)) > 0.8
