"""What commit 06d42eb stored opens whole, and continues to the same result.

It adapted a tiny transformer to `data.npz`, once to the end and once for a step, and saved a
classifier of the finished run. `expected.npz` has what these gave for its `images`, of which the
last four are of another kind.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import homelearn

STORED = Path(__file__).with_name("stored_run_2")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(STORED / "expected.npz"))


@pytest.mark.parametrize("name", ["finished", "stopped"])
def test_a_run_gives_the_embeddings_that_it_gave(name, stored, expected):
    adapted = homelearn.load(stored / name).embed(expected["images"])
    published = homelearn.load(stored / name, initial=True).embed(expected["images"])
    np.testing.assert_allclose(adapted, expected[name], atol=1e-4)
    np.testing.assert_allclose(published, expected["published"], atol=1e-4)


def test_the_report_of_a_finished_run_says_what_it_said(stored):
    report = homelearn.report(stored / "finished")
    assert report.verdict == "It learned"
    assert report.reasons == [
        "On 24 labelled images, kNN accuracy is 96%, against 75% as published.",
        "In a sample of 24, a new view finds its own image 71% of the time, "
        "against 21% as published.",
    ]
    page = Path(report.path).read_text(encoding="utf-8")
    for part in ("<th>As published</th>", "The linear probe, by class", "Sampled with seed 0"):
        assert part in page


def test_a_stopped_run_gets_a_report(stored):
    reasons = homelearn.report(stored / "stopped").reasons
    assert "The run is unfinished, at step 1 of 6." in reasons


@pytest.mark.parametrize("name", ["finished", "stopped"])
def test_the_code_of_an_export_gives_the_same_embeddings(name, stored, expected, monkeypatch):
    homelearn.export(stored / name, stored / "export")
    monkeypatch.chdir(stored / "export")
    card = Path("README.md").read_text(encoding="utf-8")
    script = {}
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], script)
    np.testing.assert_allclose(script["embed"](expected["images"]), expected[name], atol=1e-4)


def test_a_stopped_run_continues_as_it_would_have(stored, expected):
    given = json.loads((stored / "stopped" / "run.json").read_text())["given"]
    run = homelearn.train(stored / "data.npz", stored / "stopped", device="cpu", **given)
    assert run.is_finished
    assert np.abs(expected["finished"] - expected["stopped"]).max() > 0.1
    embeddings = homelearn.load(run).embed(expected["images"])
    np.testing.assert_allclose(embeddings, expected["finished"], atol=1e-4)


def test_a_classifier_predicts_what_it_predicted(stored, expected):
    classes = homelearn.load(stored / "classifier").predict(expected["images"])
    assert classes == expected["predicted"].tolist()
    assert classes.familiar == expected["familiar"].tolist()
    np.testing.assert_allclose(classes.confidences, expected["confidences"], atol=1e-3)


def test_a_coder_gives_the_codes_that_it_gave(stored):
    codes = homelearn.embed(stored / "finished", stored / "data.npz", bits=8).codes
    assert np.array_equal(codes, np.load(stored / "codes.npy"))


def test_a_classifier_of_format_1_with_all_its_terms_answers_as_it_did():
    """It had enough labels for its linear probe, and enough others for its second limit."""
    folder = STORED.with_name("stored_classifier_1")
    expected = np.load(folder / "expected.npz")
    classes = homelearn.load(folder).predict(expected["rows"])
    assert classes == expected["classes"].tolist()
    assert classes.familiar == expected["familiar"].tolist()
    np.testing.assert_allclose(classes.confidences, expected["confidences"], atol=1e-5)


def test_a_classifier_exports_with_the_answers_that_it_gave(stored, expected, tmp_path):
    homelearn.export(stored / "classifier", tmp_path / "onnx")
    model = homelearn.load(stored / "classifier")
    images = np.stack([model.encoder.preprocessing.read(image) for image in expected["images"]])
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    confidences, familiar = session.run(["confidence", "familiar"], {"images": images})
    assert familiar.tolist() == expected["familiar"].tolist()
    np.testing.assert_allclose(confidences, expected["confidences"], atol=1e-3)


def test_a_classifier_of_format_2_has_one_head_and_answers_as_it_did():
    folder = Path(__file__).with_name("stored_classifier_2")
    expected = np.load(folder / "expected.npz")
    found = homelearn.load(folder).predict(expected["rows"])
    assert (found, found.familiar) == (list(expected["classes"]), list(expected["familiar"]))
    assert found.confidences == pytest.approx(expected["confidences"], abs=1e-5)
