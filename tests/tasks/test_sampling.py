"""Figures from random labels, against planted truths. A classifier is only simulated."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from homelearn.tasks.counts import middle_95, rounded
from homelearn.tasks.estimate import Survey
from homelearn.tasks.sampling import RandomSample, powered_accuracy

CLASSES = list("abcd")


def planted(rng, count, mix=(0.4, 0.3, 0.2, 0.1), sharpness=1, bias=0):
    """Truths and probabilities, which are calibrated unless `sharpness` or `bias` spoil that."""
    truth = rng.choice(4, count, p=mix)
    logits = 2.5 * (2.5 * np.eye(4)[truth] + rng.normal(size=(count, 4)))
    logits += np.log([0.4, 0.3, 0.2, 0.1]) + bias
    return truth, softmax(sharpness * logits, 1).astype(np.float32)


def sample_of(truth, probabilities):
    return RandomSample(
        probabilities,
        truth,
        np.arange(len(truth)),
        np.ones(len(truth)),
        np.bincount(truth, minlength=probabilities.shape[1]) + 5,
    )


def surveyed(rng, labels=50, keeps=lambda probabilities: probabilities.max(1) > 0, **flaws):
    truth, probabilities = planted(rng, 2000, **flaws)
    is_kept = keeps(probabilities)
    survey = Survey(sample_of(*planted(rng, labels, **flaws)), probabilities, is_kept)
    return survey, truth[is_kept], probabilities[is_kept].argmax(1)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_with_confidences_that_tell_nothing_it_is_clopper_and_pearsons():
    probabilities = np.tile(np.float32([0.82, 0.18]), (10**6, 1))
    found = powered_accuracy(
        sample_of(np.repeat([0, 1], [41, 9]), probabilities[:50]), probabilities
    )
    assert found.value == pytest.approx(0.82)
    assert found.interval == pytest.approx(
        100 * np.array(binomtest(41, 50).proportion_ci()), abs=0.02
    )


def test_the_estimate_is_the_mean_confidence_less_its_error_on_the_labels():
    rng = np.random.default_rng(0)
    truth, labelled = planted(rng, 300, sharpness=2)
    _, population = planted(rng, 5000, sharpness=2)
    error = np.mean(labelled.max(1) - (labelled.argmax(1) == truth))
    expected = population.max(1).mean() - error
    assert error > 0.02
    assert powered_accuracy(sample_of(truth, labelled), population).value == pytest.approx(
        expected, abs=0.008
    )


@pytest.mark.parametrize(
    "flaws", [{}, {"sharpness": 4}, {"sharpness": 0.3}, {"bias": [0, 0, 0, 4]}]
)
def test_intervals_hold_and_are_narrow_however_the_confidences_are_off(flaws):
    rng = np.random.default_rng(0)
    accuracies, counts, recalls, widths, count_widths = [], [], [], [], []
    for _ in range(150):
        survey, truth, predicted = surveyed(rng, **flaws)
        figures = survey.figures(CLASSES)
        accuracies.append(holds(figures.accuracy_interval, 100 * np.mean(truth == predicted)))
        widths.append(np.ptp(figures.accuracy_interval))
        for index, limits in enumerate(middle_95(survey.tally.counts)):
            counts.append(holds(limits, np.sum(truth == index)))
            count_widths.append(np.ptp(limits))
            if interval := figures.per_class[CLASSES[index]]["interval"]:
                recalls.append(holds(interval, 100 * np.mean(predicted[truth == index] == index)))
    assert min(map(np.mean, (accuracies, counts, recalls))) >= 0.93
    assert np.mean(widths) < 22
    # The labels alone would give about 500.
    assert np.mean(count_widths) < 380


def test_counts_are_corrected_for_a_class_that_is_predicted_too_often():
    survey, truth, predicted = surveyed(np.random.default_rng(0), 400, bias=[0, 0, 0, 5])
    counts = rounded(survey.tally.counts[0])
    assert np.sum(predicted == 3) > 2 * np.sum(truth == 3)
    errors = [np.abs(each - np.bincount(truth)).sum() for each in (counts, np.bincount(predicted))]
    assert errors[0] < errors[1] / 3
    assert counts.sum() == pytest.approx(2000, abs=5)


def test_in_a_field_of_one_class_the_others_may_be_absent():
    rng = np.random.default_rng(0)
    survey, *_ = surveyed(rng)
    tally = survey.tallier.tally(planted(rng, 300, mix=[0, 0, 0, 1])[1])
    assert tally.predicted[3] < 265
    assert middle_95(tally.counts)[:3, 0].tolist() == [0, 0, 0]
    assert tally.counts[0, 3] > tally.predicted[3] + 10


@pytest.mark.parametrize("side", [1, -1], ids=["the hard ones are left", "the easy ones are left"])
def test_accepting_raises_no_figure_and_the_interval_holds_for_what_is_left(side):
    held = []
    for seed in range(60):
        before = surveyed(np.random.default_rng(seed))[0].figures(CLASSES)
        survey, truth, predicted = surveyed(
            np.random.default_rng(seed), keeps=lambda each: side * (each.max(1) - 0.9) < 0
        )
        after = survey.figures(CLASSES)
        assert after.accuracy <= before.accuracy
        assert after.accuracy_interval[0] <= before.accuracy_interval[0]
        assert np.ptp(after.accuracy_interval) < 80
        held.append(holds(after.accuracy_interval, 100 * np.mean(truth == predicted)))
    assert np.mean(held) >= 0.93


def test_a_class_is_called_the_weakest_only_where_the_labels_show_it():
    rng = np.random.default_rng(0)
    even = [surveyed(rng, bias=-np.log([0.4, 0.3, 0.2, 0.1]))[0] for _ in range(40)]
    assert sum(survey.figures(CLASSES).weakest is not None for survey in even) <= 1
    assert surveyed(rng, 300, bias=[0, -6, 0, 0])[0].figures(CLASSES).weakest == "b"
