from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from images import blobs
from sklearn.linear_model import Ridge
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.class_weight import compute_sample_weight

from homelearn.tasks import propagation
from homelearn.tasks.calibration import confidence_factor
from homelearn.tasks.classifier import mixed_logits
from homelearn.tasks.estimate import Survey, of_labels_alone
from homelearn.tasks.few_labels import RIDGE, Examples, balanced_ridge, fit_classifier
from homelearn.tasks.propagation import Pool
from homelearn.tasks.scores import score
from homelearn.tasks.unit_rows import directions


def examples(rows, labels):
    return Examples(torch.from_numpy(rows), [str(label) for label in labels], np.arange(len(rows)))


def fitted(rows, labels, count):
    """From the first `count` labels, with every row in the pool."""
    return fit_classifier(
        examples(rows[:count], labels[:count]), Pool(torch.from_numpy(rows), count)
    )[:2]


def measured(rows, labels, count):
    """As `fitted`, where those labels are random, with the figures for the other rows."""
    drawn = replace(examples(rows[:count], labels[:count]), draws=np.arange(count))
    classifier, sample, *_ = fit_classifier(drawn, Pool(torch.from_numpy(rows), count))
    others = classifier(torch.from_numpy(rows[count:])).probabilities.numpy()
    survey = Survey(sample, others, np.ones(len(others), bool))
    return classifier, survey.figures(classifier.classes)


def accuracy(classifier, rows, labels):
    return 100 * (classifier(torch.from_numpy(rows))[0].numpy() == labels).mean()


@pytest.mark.parametrize("count", [12, 90])
def test_the_ridge_is_scikit_learns_with_balanced_classes(count):
    labels = np.minimum(np.arange(count) % 6, 2)
    units, targets = F.normalize(torch.from_numpy(blobs(labels))), np.eye(3, dtype="f")[labels]
    expected = Ridge(RIDGE).fit(units, targets, compute_sample_weight("balanced", labels))
    weight, bias = balanced_ridge(units, torch.from_numpy(targets))
    np.testing.assert_allclose(weight.T, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(bias, expected.intercept_, atol=1e-4)


def test_spreading_is_the_closed_form_and_the_regression_on_it_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(propagation, "STEPS", 100)
    pool, targets = (
        Pool(torch.from_numpy(blobs(np.arange(200) % 2, spread=3)), 3),
        torch.eye(2)[[0, 1, 0]],
    )
    graph = kneighbors_graph(pool.units.numpy(), 10).toarray()
    graph += graph.T
    degrees, seeds = graph.sum(1), np.zeros((200, 2))
    seeds[:3] = targets.numpy() / np.sqrt([2, 1])
    shares = np.linalg.solve(np.eye(200) - 0.8 * graph / np.sqrt(np.outer(degrees, degrees)), seeds)
    spread = pool.spread(torch.arange(3), targets)
    np.testing.assert_allclose(spread[3:], (shares / shares.sum(1, keepdims=True))[3:], atol=1e-4)
    assert torch.equal(spread[:3], targets)
    expected = Ridge(200 * propagation.RIDGE, fit_intercept=False).fit(pool.units, spread)
    np.testing.assert_allclose(pool.regress(spread)[0].T, expected.coef_, atol=1e-4)


@pytest.mark.parametrize("planted", [0.3, 0.4, 2, 2.5])
def test_the_temperature_is_found_from_many_labels_and_not_moved_far_by_few(planted):
    logits = 1.5 * torch.randn(1999, 5)
    hits = torch.multinomial((planted * logits).softmax(1), 1)[:, 0] == logits.argmax(1)
    assert confidence_factor(logits, hits, torch.ones(1999)) == pytest.approx(planted, rel=0.12)
    assert 0.6 < confidence_factor(logits[:3], hits[:3], torch.ones(3)) < 1.6


def test_the_probabilities_mix_two_heads_that_are_linear_in_the_directions():
    labels = np.arange(60) % 3
    classifier, _ = fitted(rows := blobs(labels) + 1, labels, 15)
    units = directions(torch.from_numpy(rows), classifier.centre)
    first, second = F.linear(units, classifier.weight, classifier.bias).chunk(2, 1)
    expected = 0.65 * first.softmax(1) + 0.35 * second.softmax(1)
    found = classifier(torch.from_numpy(rows)).probabilities
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_the_second_head_lowers_the_confidence_but_never_changes_the_class():
    mixed = mixed_logits(torch.tensor([[9.0, 0, 0, 9], [0.2, 0, 0, 9]]), 2).softmax(1)
    assert mixed[:, 0].tolist() == pytest.approx([0.65, 0.5025], abs=1e-3)


def test_the_estimate_and_the_confidence_match_fresh_data():
    labels = np.arange(2000) % 4
    classifier, estimate = measured(rows := blobs(labels, spread=2.5), labels, 80)
    confidence = classifier(torch.from_numpy(rows[80:])).probabilities.amax(1)
    truth = accuracy(classifier, rows[80:], labels[80:])
    low, high = estimate.accuracy_interval
    assert 60 < truth < 95
    assert low < truth < high < low + 30
    assert 100 * float(confidence.mean()) == pytest.approx(truth, abs=8)


@pytest.mark.parametrize(("count", "gain"), [(8, 5), (600, -1.5)])
def test_it_beats_the_probe_with_few_labels_and_matches_it_with_many(count, gain):
    labels = np.arange(1500) % 4
    classifier, _ = fitted(rows := blobs(labels, spread=1.8), labels, count)
    probe = score(rows, torch.tensor(labels), torch.arange(1500) >= count, ()).linear_top1
    assert accuracy(classifier, rows[count:], labels[count:]) > probe + gain


def test_a_class_with_one_label_is_named_and_never_counts_as_right():
    labels = np.array([0, 1] * 6 + [2, 3, 4, 5])
    estimate = of_labels_alone(examples(blobs(labels, spread=0.1), labels))
    assert (estimate.accuracy, estimate.untested) == (75, ["2", "3", "4", "5"])
    assert estimate.accuracy_interval == [47.62, 100]
    assert of_labels_alone(examples(blobs(labels[-5:]), labels[-5:])).accuracy is None


def test_the_interval_allows_for_classes_that_got_no_label():
    """A quarter of the images are of many small classes, most of which no draw meets."""
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(431) % 4 < 3, np.arange(431) % 4, rng.integers(3, 50, 431))
    classifier, estimate = measured(rows := blobs(labels, spread=0.5), labels, 31)
    predicted = classifier(torch.from_numpy(rows[31:])).predicted
    truth = 100 * np.mean(np.array(classifier.classes)[predicted] == labels[31:].astype(str))
    low, high = estimate.accuracy_interval
    assert truth - 35 < low < truth < 80 < high < 100


def test_with_one_class_the_score_is_continuous_and_an_outlier_gets_no_class():
    good = blobs(np.zeros(300, int), spread=0.5)
    classifier, _ = fitted(good, np.zeros(300, int), 100)
    damage = np.linspace(0, 3, 40, dtype="f")[:, None] * blobs([1], spread=0)
    answers = classifier(torch.from_numpy(blobs([0], spread=0.3, seed=5) + damage))
    assert (answers.confidence[10:].diff() < 0).all()
    assert answers.predicted[[0, -1]].tolist() == [0, -1]
    assert torch.equal(answers.predicted == 0, answers.confidence >= 0.5)
    assert torch.equal(answers.predicted == 0, answers.is_inlier)
