import numpy as np
import pytest
import torch
from images import blobs
from scipy.stats import binomtest

from homelearn.tasks.accuracy import interval
from homelearn.tasks.classifier import Examples, estimate_accuracy, fit_classifier
from homelearn.tasks.propagation import Pool
from homelearn.tasks.scores import score
from homelearn.tasks.unit_rows import UnitRows


def examples(rows, labels):
    return Examples(torch.from_numpy(rows), [str(label) for label in labels], np.arange(len(rows)))


def fitted(rows, labels, count):
    """From the first `count` labels, with every row in the pool."""
    units = UnitRows(rows)
    pool = Pool(units.raw(slice(None)), units[:])
    return fit_classifier(examples(rows[:count], labels[:count]), pool, units.centre)


def test_the_interval_is_clopper_and_pearsons_and_a_group_counts_once():
    hits = np.arange(30) < 21
    expected = 100 * np.array(binomtest(21, 30).proportion_ci())
    assert interval(hits, np.arange(30)) == pytest.approx(expected, abs=0.02)
    assert interval(hits.repeat(4), np.arange(30).repeat(4)) == pytest.approx(expected, abs=0.02)


def test_the_estimate_and_the_confidence_match_fresh_data():
    labels = np.arange(2000) % 4
    classifier, estimate = fitted(rows := blobs(labels, spread=2.5), labels, 80)
    confidence, guesses = classifier.probabilities(torch.from_numpy(rows[80:])).max(1)
    truth = 100 * (guesses.numpy() == labels[80:]).mean()
    assert 60 < truth < 95
    assert estimate.accuracy_interval[0] < truth < estimate.accuracy_interval[1]
    assert 100 * float(confidence.mean()) == pytest.approx(truth, abs=8)


@pytest.mark.parametrize(("count", "gain"), [(8, 5), (600, -1.5)])
def test_it_beats_the_probe_with_few_labels_and_matches_it_with_many(count, gain):
    labels = np.arange(1500) % 4
    classifier, _ = fitted(rows := blobs(labels, spread=1.8), labels, count)
    ours = 100 * (classifier(torch.from_numpy(rows[count:]))[0].numpy() == labels[count:]).mean()
    assert (
        ours > score(rows, torch.tensor(labels), torch.arange(1500) >= count, ()).linear_top1 + gain
    )


def test_a_class_with_one_label_is_named_and_never_counts_as_right():
    labels = np.array([0, 1] * 6 + [2, 3, 4, 5])
    estimate = estimate_accuracy(examples(blobs(labels, spread=0.1), labels))
    assert (estimate.accuracy, estimate.untested) == (75, ["2", "3", "4", "5"])
    assert estimate.accuracy_interval[1] == 100
    assert estimate_accuracy(examples(blobs(labels[-5:]), labels[-5:])).accuracy is None


@pytest.mark.parametrize("classes", [1, 3])
def test_rows_of_another_direction_or_length_are_marked_and_unsure(classes):
    labels = np.arange(400) % classes
    rows = blobs(labels, spread=0.5)
    strangers = np.concatenate([blobs(np.full(40, 9), spread=0.5), 0.2 * rows[:10]])
    classifier, estimate = fitted(np.concatenate([rows, strangers]), labels, 60)
    _, confidence, is_familiar = classifier(torch.from_numpy(strangers))
    assert (is_familiar.any(), confidence.max() < 0.5) == (False, True)
    assert classifier(torch.from_numpy(blobs(labels, spread=0.5, seed=1)))[2].float().mean() > 0.9
    assert (estimate.accuracy is None) == (classes == 1)


def test_rows_between_the_labels_of_a_wide_class_are_familiar():
    rng = np.random.default_rng(0)
    phases = rng.uniform(0, 1, (2000, 2)) @ rng.normal(0, 3, (2, 32))
    rows = np.hstack([np.sin(phases), np.cos(phases)]).astype(np.float32)
    classifier, _ = fitted(rows, np.zeros(2000, int), 16)
    assert classifier(torch.from_numpy(rows))[2].float().mean() > 0.85


def test_the_interval_allows_for_classes_that_got_no_label():
    labels = np.append(np.repeat([0, 1, 2], [14, 14, 3]), np.arange(400) % 4)
    classifier, estimate = fitted(rows := blobs(labels, spread=0.5), labels, 31)
    truth = 100 * (classifier(torch.from_numpy(rows))[0].numpy() == labels).mean()
    assert estimate.accuracy_interval[0] < truth < 80 < estimate.accuracy


def test_many_frames_of_few_sittings_do_not_make_the_next_sitting_unfamiliar():
    labels, rng = np.arange(60) % 2, np.random.default_rng(0)
    frames = blobs(labels, spread=0.5).repeat(8, 0) + rng.normal(0, 0.15, (480, 32))
    classifier, _ = fitted(frames.astype(np.float32), labels.repeat(8), 480)
    assert classifier(torch.from_numpy(blobs(labels, spread=0.5, seed=1)))[2].float().mean() > 0.8
