"""Runs that earlier releases stored open whole, and continue to the same result."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import homelearn

STORED = Path(__file__).with_name("stored_run_1")


def test_stored_runs_of_format_1_still_open_whole(cli, tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    expected = np.load(stored / "embeddings.npy")
    images = np.load(stored / "data.npz")["images"]
    np.testing.assert_allclose(
        homelearn.load(stored / "finished").embed(images), expected, atol=1e-4
    )
    assert cli("report", stored / "finished")[0] == 0
    assert cli("eval", stored / "finished", stored / "data.npz")[0] == 0
    assert cli("export", stored / "finished", "--out", tmp_path / "export")[0] == 0
    continued = homelearn.train(
        stored / "data.npz",
        stored / "stopped",
        config=stored / "stopped" / "config.toml",
        device="cpu",
    )
    np.testing.assert_allclose(homelearn.load(continued).embed(images), expected, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "options", "drifting"),
    [
        (
            "pretrained",
            {"encoder": "local-dir:published", "pretrained": True, "method": "byol"},
            [0, 3],
        ),
        ("whitened", {"encoder": "local-dir:published", "whiten": True}, []),
    ],
)
def test_stopped_runs_of_format_1_continue_as_they_would_have(name, options, drifting, tmp_path):
    """`expected.npz` has the embeddings that commit d82aefc gave, stopped and finished."""
    run = shutil.copytree(STORED / name, tmp_path / name)
    images = np.load(STORED / "data.npz")["images"]
    expected = np.load(run / "expected.npz")
    np.testing.assert_allclose(homelearn.load(run).embed(images), expected["stopped"], atol=1e-4)
    given = json.loads((run / "run.json").read_text())["given"]
    assert options.items() <= given.items()
    assert homelearn.train(images, run, device="cpu", **given).is_finished

    learned = expected["finished"] - expected["stopped"]
    assert np.abs(learned).max() > 1e-2
    assert learned.std(0).max() > 1e-3
    # The head's batch norm hides a feature's offset. So the two last biases of each `drifting`
    # feature have only rounding for a gradient, which Adam turns into whole steps. d82aefc itself
    # misses its own offsets by 1.7e-3 with MKL_CBWR=COMPATIBLE. The steps that remain have rates
    # of 9e-4 in all, so two runs can part by 2 × 2 × 9e-4. All else agrees to rounding.
    error = homelearn.load(run).embed(images) - expected["finished"]
    offsets = error[:, drifting].mean(0)
    np.testing.assert_allclose(offsets, 0, atol=3.6e-3)
    error[:, drifting] -= offsets
    np.testing.assert_allclose(error, 0, atol=1e-5)
