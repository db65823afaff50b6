import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from images import QUICK, QUICK_FLAGS, same_weights, save, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.runs.folder import Run
from homelearn.training.batches import ImageBatches


def without_times(run):
    return [{key: row[key] for key in row if key != "seconds"} for row in run.metrics()]


def snapshot(run):
    files = [file for file in run.path.rglob("*") if file.is_file() and file.name != ".lock"]
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}


def start(data, run, *flags):
    command = [
        sys.executable,
        "-m",
        "homelearn",
        "train",
        data,
        "--out",
        run.path,
        "--device=cpu",
        *flags,
    ]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_for_step(process, run, step):
    while not any(row["step"] >= step for row in run.metrics()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_stopping_mid_epoch_and_continuing_is_exact(data, tmp_path):
    whole = homelearn.train(data, tmp_path / "whole", **QUICK)
    for step in (1, 2, 3):
        pieces = homelearn.train(data, tmp_path / "pieces", max_time="0s", **QUICK)
        assert (pieces.saved_step(), pieces.is_finished) == (step, False)
    with pieces.metrics_file.open("a") as file:
        file.write('{"step": 4, "loss": 1}\n{"step": 5, "lo')
    homelearn.train(data, pieces, **QUICK)
    assert same_weights(pieces.weights(), whole.weights())
    assert without_times(pieces) == without_times(whole)


@pytest.mark.parametrize("method", ["home", "moco", "dino", "pm"])
@pytest.mark.filterwarnings("ignore::homelearn.CollapseWarning")
def test_a_killed_run_ends_bit_identical(method, data, tmp_path):
    options = {"method": method, "epochs": 6, "batch_size": 12, "encoder": "small"}
    options |= {"predictor": "learned"} if method == "pm" else {}
    whole = homelearn.train(data, tmp_path / "whole", device="cpu", **options)
    killed = Run(tmp_path / "killed")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    rng = random.Random(method)
    with start(data, killed, "--checkpoint-every=0s", *flags) as process:
        wait_for_step(process, killed, rng.randint(3, 10))
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
    assert killed.saved_step() > 0
    assert homelearn.load(killed).embed(stripe_array(1)).shape == (
        1,
        killed.manifest().encoder.width,
    )
    homelearn.train(data, killed, device="cpu", **options)
    assert same_weights(killed.checkpoint()["method"], whole.checkpoint()["method"])
    assert without_times(killed) == without_times(whole)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGINT, 130)]
)
def test_a_signal_saves_first_and_two_trainings_cannot_share_a_folder(
    number, status, data, tmp_path
):
    run = Run(tmp_path)
    with start(data, run, "--epochs=100000", "--no-pretrained") as process:
        try:
            wait_for_step(process, run, 1)
            with pytest.raises(HomelearnError, match="Another training"):
                homelearn.train(data, run, epochs=100_000, pretrained=False)
            process.send_signal(number)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert "Traceback" not in said
    assert f"step {run.checkpoint()['step']} of 100000 saved" in said


def test_a_finished_run_is_left_alone_and_other_settings_are_refused(cli, data, tmp_path):
    run = homelearn.train(data, tmp_path, seed=0, **QUICK)
    before = snapshot(run)
    assert cli("train", data, "--out", tmp_path, *QUICK_FLAGS)[0] == 0
    status, _, err = cli("train", data, "--out", tmp_path, *QUICK_FLAGS, "--epochs", "3")
    assert status == 1
    assert "epochs (--epochs) was 2, and is now 3" in err
    assert "--batch-size) was 12, and is now left out" in cli("train", data, "--out", tmp_path)[2]
    assert snapshot(run) == before


@pytest.mark.parametrize("change", ["added", "removed", "edited"])
def test_a_run_never_continues_on_other_data(change, data, tmp_path):
    root = shutil.copytree(data / "train", tmp_path / "data")
    run = homelearn.train(root, tmp_path / "run", max_time=0, **QUICK)
    file = root / "down" / ("new.png" if change == "added" else "down00.png")
    if change == "removed":
        file.unlink()
    else:
        save(file, stripe_array(1, seed=9)[0])
    with pytest.raises(HomelearnError, match="other data"):
        homelearn.train(root, run, **QUICK)
    assert homelearn.train(data / "train", run, **QUICK).is_finished


def test_bad_steps_in_a_row_stop_the_run_and_keep_the_last_good_checkpoint(
    data, tmp_path, monkeypatch
):
    run = homelearn.train(data, tmp_path, max_time=0, **QUICK)
    good = run.checkpoint_file.read_bytes()
    original = ImageBatches.views

    def poisoned(self, step):
        views = original(self, step)
        views.large[0].fill_(torch.nan)
        return views

    monkeypatch.setattr(ImageBatches, "views", poisoned)
    with pytest.raises(HomelearnError, match="not finite in 5 steps"):
        homelearn.train(data, run, checkpoint_every=0, **QUICK)
    assert run.checkpoint_file.read_bytes() == good


def test_a_full_disk_is_an_error_and_loses_nothing(cli, data, tmp_path, monkeypatch):
    run = homelearn.train(data, tmp_path, max_time=0, **QUICK)
    good = run.checkpoint_file.read_bytes()
    original = Path.write_bytes

    def filling(self, content):
        if "checkpoint" in self.name:
            original(self, content[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original(self, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    status, _, err = cli("train", data, "--out", tmp_path, *QUICK_FLAGS)
    assert status == 1
    assert "checkpoint.pt: No space left" in err
    assert run.checkpoint_file.read_bytes() == good


def test_a_folder_with_the_users_own_files_is_not_overwritten(data, tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(HomelearnError, match="would be overwritten"):
        homelearn.train(data, tmp_path, **QUICK)
    assert (tmp_path / "config.toml").read_text() == "mine"


@pytest.mark.parametrize("name", ["checkpoint.pt", "run.json", "initial.safetensors"])
def test_a_damaged_file_is_named(name, data, tmp_path):
    homelearn.train(data, tmp_path, max_time=0, **QUICK)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(HomelearnError, match=f"{name} is damaged"):
        homelearn.train(data, tmp_path, **QUICK)


def test_a_newer_format_is_refused(run, tmp_path):
    (tmp_path / "run.json").write_text(
        run.manifest_file.read_text().replace('"format": 3', '"format": 99')
    )
    with pytest.raises(HomelearnError, match="format 99"):
        homelearn.load(tmp_path)
