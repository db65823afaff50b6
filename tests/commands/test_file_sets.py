"""Files that belong together are replaced all or nothing, and damage to them is found."""

import json
import os
import shutil
from itertools import count

import numpy as np
import pytest
from images import blobs, save_embeddings

import homelearn
from homelearn import HomelearnError
from homelearn.core.file_sets import read_set, saving_set

NAMES = ["a", "b", "inner/c"]
LABELS = np.arange(30) % 2


def save(folder, content):
    with saving_set(folder) as staging:
        (staging / "inner").mkdir()
        for name in NAMES:
            (staging / name).write_text(content)


def stop_after(renames, monkeypatch, stop):
    numbers = count(1)
    replace = os.replace

    def stopping(*paths):
        replace(*paths)
        if next(numbers) == renames:
            stop()

    monkeypatch.setattr(os, "rename", stopping)
    monkeypatch.setattr(os, "replace", stopping)


# The ledger, the commit, and three files.
@pytest.mark.parametrize(("renames", "expected"), list(enumerate(["old"] + ["new"] * 4, 1)))
def test_a_kill_or_ctrl_c_at_any_moment_leaves_one_whole_set(
    renames, expected, tmp_path, monkeypatch
):
    folder, killed = tmp_path / "set", tmp_path / "killed"

    def stop():
        shutil.copytree(folder, killed)
        raise KeyboardInterrupt

    save(folder, "old")
    with monkeypatch.context() as patch:
        stop_after(renames, patch, stop)
        with pytest.raises(KeyboardInterrupt):
            save(folder, "new")
    assert {(folder / name).read_text() for name in NAMES} == {expected}
    assert set(read_set(killed, NAMES).values()) == {expected.encode()}
    save(killed, "later")
    assert {(killed / name).read_text() for name in NAMES} == {"later"}


def test_one_changed_file_keeps_the_whole_set_as_it_was(tmp_path):
    save(tmp_path, "old")
    (tmp_path / "b").write_text("mine")
    with pytest.raises(HomelearnError, match="would be lost"):
        save(tmp_path, "new")
    assert [(tmp_path / name).read_text() for name in NAMES] == ["old", "mine", "old"]


@pytest.fixture
def model(tmp_path):
    """Without its hidden files, as `cp model/* elsewhere` leaves it."""
    save_embeddings(tmp_path / "e.npz", blobs(LABELS, spread=0.3), LABELS)
    homelearn.predict(tmp_path / "e.npz", labelled=tmp_path / "e.npz", save=tmp_path / "saved")
    hidden = shutil.ignore_patterns(".*")
    return shutil.copytree(tmp_path / "saved", tmp_path / "model", ignore=hidden)


def test_one_flipped_bit_of_the_weights_is_found(model):
    content = bytearray((model / "classifier.safetensors").read_bytes())
    content[-100] ^= 1
    (model / "classifier.safetensors").write_bytes(content)
    with pytest.raises(HomelearnError, match=r"classifier\.safetensors is damaged"):
        homelearn.load(model)


def test_other_names_on_the_weights_are_found_and_other_line_endings_do_no_harm(model):
    description = json.loads((model / "classifier.json").read_text())
    (model / "classifier.json").write_text(json.dumps(description, indent=4), newline="\r\n")
    assert homelearn.load(model).predict(blobs([0, 1], spread=0.3)) == ["c0", "c1"]
    (model / "classifier.json").write_text(json.dumps(description | {"classes": ["c1", "c0"]}))
    with pytest.raises(HomelearnError, match=r"classifier\.json is damaged"):
        homelearn.load(model)


def test_one_flipped_bit_of_a_runs_weights_is_found(own):
    content = bytearray(own.encoder_file.read_bytes())
    content[-100] ^= 1
    own.encoder_file.write_bytes(content)
    with pytest.raises(HomelearnError, match=r"encoder\.safetensors is damaged"):
        homelearn.load(own)
