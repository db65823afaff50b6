"""Tables and signals: `train` points to what suits them, and its examples work."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from images import QUICK

import homelearn

EXAMPLES = Path(__file__).parents[1] / "examples"
POINTER = r"IndependentComponents.*HOMELoss.*examples/signals\.py"


def test_home_learns_waveforms_in_a_plain_loop():
    names = runpy.run_path(str(EXAMPLES / "signals.py"))
    assert names["after"] > max(90, names["before"] + 10)


def test_repeats_separate_what_the_papers_form_cannot(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "picture.png")])
    correlations = runpy.run_path(str(EXAMPLES / "separate_signals.py"))["correlations"]
    assert correlations["With repeats"] > 0.99 > 0.95 > correlations["Order 2"]
    assert correlations["The paper's form"] < correlations["With repeats"]
    assert (tmp_path / "picture.png").exists()


@pytest.mark.parametrize("kind", ["array", "rows", "table.csv", "table.npy", "sounds"])
def test_train_points_elsewhere(kind, tmp_path):
    table = np.random.default_rng(0).normal(size=(30, 12))
    np.savetxt(tmp_path / "table.csv", table, delimiter=",", header=",".join("abcdefghijkl"))
    np.save(tmp_path / "table.npy", table)
    (tmp_path / "sounds").mkdir()
    (tmp_path / "sounds" / "a.wav").write_bytes(b"RIFF")
    data = {"array": table, "rows": list(table)}.get(kind, tmp_path / kind)
    with pytest.raises(homelearn.HomelearnError, match=POINTER):
        homelearn.train(data, tmp_path / "run", **QUICK)


def test_channels_of_signals_are_warned_of(tmp_path, caplog):
    signals = np.random.default_rng(0).normal(size=(24, 2, 100))
    homelearn.train(signals, tmp_path, max_time=0, image_size=16, **QUICK)
    assert "only 2 × 100" in caplog.text
    assert "examples/signals.py" in caplog.text
