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
    ("name", "options"),
    [
        ("pretrained", {"encoder": "local-dir:published", "pretrained": True, "method": "byol"}),
        ("whitened", {"encoder": "local-dir:published", "whiten": True}),
    ],
)
def test_stopped_runs_of_format_1_continue_as_they_would_have(name, options, tmp_path):
    """`expected.npz` has the embeddings that commit d82aefc gave, stopped and finished."""
    run, images = (
        shutil.copytree(STORED / name, tmp_path / name),
        np.load(STORED / "data.npz")["images"],
    )
    expected = np.load(run / "expected.npz")
    np.testing.assert_allclose(homelearn.load(run).embed(images), expected["stopped"], atol=1e-4)
    given = json.loads((run / "run.json").read_text())["given"]
    assert options.items() <= given.items()
    assert homelearn.train(images, run, device="cpu", **given).is_finished
    # The head's batch norm hides a feature's offset, so Adam moves that by each CPU's rounding.
    learned, error = (
        expected["finished"] - rows
        for rows in (expected["stopped"], homelearn.load(run).embed(images))
    )
    assert error.std(0).max() < 1e-4 < 1e-3 < learned.std(0).max()
    assert np.abs(error).max() < 0.3 * np.abs(learned).max()
