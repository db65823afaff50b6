"""`export --int8`, and the probabilities of an exported classifier."""

import re

import numpy as np
import onnxruntime
import pytest
from parts import plates

import homelearn
from homelearn import HomelearnError
from homelearn.exports import int8


def card_names(folder, monkeypatch):
    monkeypatch.chdir(folder)
    card = (folder / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names := {})
    return names


def test_weights_that_are_uneven_both_ways_keep_their_small_entries():
    rng = np.random.default_rng(0)
    sizes = np.outer(10 ** rng.uniform(-3, 3, 64), 10 ** rng.uniform(-1, 1, 80))
    weights = (rng.normal(size=sizes.shape) * sizes).astype(np.float32)
    weights[5] = weights[:, 7] = 0
    codes, of_rows, of_columns = int8.quantised(weights[None])
    assert np.median(np.abs(codes * of_rows * of_columns - weights) / sizes) < 0.02


def test_a_run_shrinks_and_the_printed_cosine_is_true(run, data, cli, tmp_path, monkeypatch):
    status, _, err = cli("export", run, "--out", tmp_path, "--format", "onnx", "--int8")
    assert status == 0
    assert (tmp_path / "model.onnx").stat().st_size < 0.35 * run.encoder_file.stat().st_size
    assert int8.is_quantised(tmp_path / "model.onnx")
    files = sorted(data.glob("*/*/*"))
    exact = homelearn.load(run).embed(files)
    ours, theirs = (
        card_names(tmp_path, monkeypatch)["embed"](files) - exact.mean(0),
        exact - exact.mean(0),
    )
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert re.search(f"On 66 images of .* cosine of {cosines.mean():.3f}", " ".join(err.split()))


def test_a_classifier_gives_every_probability(run, data, tmp_path, monkeypatch, caplog):
    homelearn.predict(run, data / "test", data / "train", save=tmp_path / "model")
    result = homelearn.export(tmp_path / "model", tmp_path / "onnx", int8=True)
    assert "generated images" in result.note
    assert "give --data" in caplog.text
    files = sorted(data.glob("test/*/*"))
    exact = homelearn.load(tmp_path / "model").predict(files, each_alone=True)
    names = card_names(tmp_path / "onnx", monkeypatch)
    np.testing.assert_allclose(names["probabilities"](files), exact.probabilities, atol=0.02)
    assert names["predict"](files)[0] == exact


def test_a_detector_keeps_its_verdicts(tiny_vit, tmp_path):
    new = [*plates(3, 1), *plates(3, 2, scratched=True)]
    homelearn.detect(plates(8), new, save=tmp_path / "model", encoder=tiny_vit["encoder"])
    result = homelearn.export(tmp_path / "model", tmp_path / "onnx", int8=True, data=new)
    assert result.agreement["same_verdict"] == 100
    assert 0 < result.agreement["score_change"] < 0.03
    assert result.note in (tmp_path / "onnx/README.md").read_text(encoding="utf-8")
    assert len(onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").get_outputs()) == 3


def test_poor_agreement_is_refused_and_writes_nothing(run, tmp_path, monkeypatch):
    def coarse(weights):
        codes, of_rows, of_columns = exact(weights)
        return codes // 64 * 64, of_rows, of_columns

    exact = int8.quantised
    monkeypatch.setattr(int8, "quantised", coarse)
    with pytest.raises(HomelearnError, match=r"mean cosine of .* without --int8"):
        homelearn.export(run, tmp_path, int8=True)
    assert not list(tmp_path.glob("[!.]*"))


def test_an_exact_export_is_not_replaced(run, tmp_path):
    homelearn.export(run, tmp_path)
    (tmp_path / "model.onnx").write_bytes(b"exact")
    with pytest.raises(HomelearnError, match="holds an exact model"):
        homelearn.export(run, tmp_path, int8=True)
    assert (tmp_path / "model.onnx").read_bytes() == b"exact"
