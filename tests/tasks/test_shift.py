"""Rows in which "warmer" and "softer" each mix the features in their own way."""

import numpy as np
import pytest
import torch
from images import blobs
from test_classifier import examples, fitted

from homelearn.embeddings import classifying
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.tasks.shift_fitting import FIRST_PROBES, Probes, fit_corrector
from homelearn.tasks.unit_rows import UnitRows

LABELS = np.arange(600) % 4
CENTRES = blobs(range(7), 64, spread=0)
SHIFTS = {
    "warmer": 1.2 * CENTRES[1] + CENTRES[5],
    "softer": 1.5 * CENTRES[2] + CENTRES[6],
    "darker": 0.1 * CENTRES[4],
}
NEW = blobs(LABELS, 64, seed=1)


def model_of(rows, shifts, labels=LABELS, data=slice(None)):
    """From the first 20 labels. The collection is `data` of the rows."""
    classifier, _ = fitted(rows, labels, 20)

    def probe(change, indices):
        plain = torch.from_numpy(rows[data][indices])
        return Probes(plain, plain + torch.from_numpy(shifts[change]))

    known = examples(rows[:20], labels[:20])
    changes = dict.fromkeys(shifts, True)
    corrector = fit_corrector(UnitRows(rows[data]), known, classifier, changes, probe)
    return ImageClassifier(None, classifier, corrector)


@pytest.fixture(scope="module")
def model():
    return model_of(blobs(LABELS, 64), SHIFTS)


def uncorrected(model):
    return ImageClassifier(None, model.classifier)


def accuracy(found, labels=LABELS):
    return np.mean(np.array(found) == labels.astype(str))


@pytest.mark.parametrize("names", [["warmer"], ["softer"], ["warmer", "softer"]])
def test_a_change_is_named_and_undone(model, names):
    rows = NEW + sum(SHIFTS[name] for name in names)
    found = model.predict(rows)
    assert (found.shifted, found.changes) == (True, names)
    assert accuracy(found) > max(0.9, accuracy(uncorrected(model).predict(rows)) + 0.1)


def test_the_probes_go_to_the_changes_that_do_harm(model):
    warmer, softer, darker = model.corrector.change_of_probe.bincount()
    assert min(warmer, softer) > 4 * FIRST_PROBES > 4 * darker - 1


@pytest.mark.parametrize("label", range(4))
def test_a_batch_of_one_class_is_no_shift_and_stays_right_after_one(model, label):
    rows = NEW[label == LABELS]
    assert model.predict(rows).shifted is False
    assert accuracy(model.predict(rows + SHIFTS["warmer"]), LABELS[label == LABELS]) > 0.9


def test_where_a_change_tells_two_classes_apart_neither_is_corrected_into_the_other():
    model = model_of(blobs(LABELS, 64), {"warmer": CENTRES[1] - CENTRES[0]})
    for label in (0, 1):
        rows = NEW[label == LABELS]
        found = model.predict(rows)
        assert (found.shifted, found) == (False, uncorrected(model).predict(rows))


@pytest.mark.parametrize("data", [slice(None), slice(20, None)], ids=["in DATA", "beside it"])
def test_a_rare_class_that_is_only_warmer_is_not_corrected_into_the_common_one(data):
    labels = (np.arange(600) < 5).astype(int)
    rows = blobs([0] * 600, 64) + labels[:, None].astype("f") * SHIFTS["warmer"]
    model = model_of(rows, SHIFTS, labels, data)
    burnt = blobs([0] * 100, 64, seed=1) + SHIFTS["warmer"]
    for each_alone in (False, True):
        found = model.predict(burnt, each_alone=each_alone)
        assert (found.shifted, set(found)) == (False, {"1"})


def test_one_class_is_told_of_a_change_and_passes_nothing_for_it():
    model = model_of(blobs([0] * 600, 64), SHIFTS, 0 * LABELS)
    found = model.predict(blobs([0] * 100, 64, seed=1) + SHIFTS["warmer"])
    assert (found.changes, set(found)) == (["warmer"], {None})


def test_its_own_images_get_the_uncorrected_answers(model):
    rows = blobs(LABELS, 64)
    assert model.predict(rows).confidences == uncorrected(model).predict(rows).confidences


def test_alone_an_answer_depends_on_no_other_image(model):
    rows = NEW[:40] + np.linspace(0, 1, 40, dtype="f")[:, None] * SHIFTS["warmer"]
    alone = model.predict(rows, each_alone=True)
    assert alone.shifted
    one_by_one = [float(model(torch.from_numpy(row)[None])[1]) for row in rows]
    assert alone.confidences == pytest.approx(one_by_one, abs=1e-4)
    assert model.predict(rows).confidences != pytest.approx(one_by_one, abs=1e-4)


def test_each_run_of_many_images_is_judged_by_itself(model, monkeypatch):
    monkeypatch.setattr(classifying, "ROWS_A_BATCH", 200)
    rows = np.concatenate([NEW[:200], NEW[200:] + SHIFTS["softer"]])
    batches = [(range(600)[at : at + 100], rows[at : at + 100]) for at in range(0, 600, 100)]
    found, shift = model.classify(batches)
    assert (shift.changes, found.indices.tolist()) == (["softer"], [*range(600)])
    assert np.mean(found.classes == LABELS) > 0.95


def test_images_of_another_kind_stay_unfamiliar(model):
    rows = blobs([20] * 100, 64) + SHIFTS["warmer"] / 3
    found = model.predict(rows)
    assert found.changes == ["of another kind"]
    assert sum(found.familiar) <= sum(uncorrected(model).predict(rows).familiar) + 5 < 30
