"""A tiny rehearsal of benchmarks/gpu.py."""

import json
import shutil
import subprocess
import sys
import time

import gpu
import gpu_tasks
import pytest
from images import write_classes

from homelearn.runs.folder import Run

ABSENT = "imagecodecs pydicom pillow_heif h5py faiss playwright lightly starlette uvicorn".split()
ON_A_BARE_MACHINE = f"""
import importlib.metadata, runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
Package = importlib.metadata.Distribution
found = Package.discover
Package.discover = lambda **of: [] if of.get("name") in {ABSENT} else found(**of)

import numpy as np, homelearn, conftest, gpu, step, test_cuda
images = np.random.default_rng(0).integers(255, size=(12, 16, 16, 3), dtype=np.uint8)
run = homelearn.train(images, sys.argv[1], pretrained=False, epochs=1, batch_size=6)
print(homelearn.embed(run, sys.argv[2]).embeddings.shape)
sys.argv = ["", "--tiny", "--only=ratios"]
runpy.run_module("losses", run_name="__main__")
"""


@pytest.fixture
def tasks(tmp_path):
    folders = dict.fromkeys(("data", "out", "work"), tmp_path)
    deadline = time.monotonic() + 65
    return gpu_tasks.Tasks(**folders, deadline=deadline, training_seconds=300, rehearse=False)


def test_the_plan_fits_25_minutes_in_pieces():
    arm = gpu_tasks.PLAN["self-all"] + gpu_tasks.TRAINING_SECONDS
    assert sum(gpu_tasks.PLAN.values()) + 3 * gpu_tasks.TRAINING_SECONDS <= 25 * 60
    assert max(arm, *gpu_tasks.PLAN.values()) < 9.5 * 60


def test_the_rest_go_on_past_a_failure_and_past_a_task_that_needs_more_time(tasks, monkeypatch):
    monkeypatch.setattr(gpu_tasks, "hardware", lambda _: "A card")
    monkeypatch.setattr(gpu_tasks.Tasks, "losses", lambda _: 1 / 0)
    monkeypatch.setattr(gpu_tasks.Tasks, "step", lambda _: "Fast")
    assert gpu.carry_out(tasks, ["losses", "self-all", "step"]) == gpu.FAILED
    assert "ZeroDivisionError" in (tasks.out / "losses.failed").read_text()
    assert (tasks.out / "step.txt").read_text() == "A card\nFast\n"

    monkeypatch.setattr(gpu_tasks.Tasks, "losses", lambda _: "Mended")
    assert gpu.carry_out(tasks, ["losses", "self-all", "step"]) == gpu.MORE_TO_DO
    assert sorted(file.name for file in tasks.out.iterdir()) == ["losses.txt", "step.txt"]


def test_a_compiler_that_fails_costs_the_arms_only_epochs(tasks, monkeypatch):
    def paced(_, run, compiles):
        return 1 / 0 if compiles else 2.0

    monkeypatch.setattr(gpu_tasks.Tasks, "_train", lambda *_, **__: 0)
    monkeypatch.setattr(gpu_tasks.Tasks, "_seconds_an_epoch", paced)
    assert json.loads(tasks.pace()) == {"seconds_an_epoch": 2, "epochs": 150, "compiles": False}


def test_it_needs_no_other_decoder_and_no_peer(data, tmp_path):
    paths = (
        f"import sys; sys.path[:0] = {[str(gpu_tasks.ROOT / f) for f in ('tests', 'benchmarks')]}"
    )
    command = [sys.executable, "-c", paths + ON_A_BARE_MACHINE, tmp_path, data / "test"]
    printed = subprocess.check_output(command, text=True)
    assert "(18, 1024)" in printed
    assert "lightly is not installed" in printed


@pytest.mark.filterwarnings("ignore::homelearn.CollapseWarning")
def test_every_run_trains_and_its_results_are_enough_to_go_on(cli, tmp_path, monkeypatch):
    def in_this_process(self, *arguments):
        status, out, err = cli(*arguments, "--device=cpu")
        assert status == 0, err
        return out

    monkeypatch.setattr(gpu_tasks.Tasks, "_homelearn", in_this_process)
    monkeypatch.setattr("homelearn.fitting.lifecycle.write_report", lambda *_, **__: None)
    monkeypatch.setattr(gpu_tasks.huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    data, out, work = write_classes(tmp_path / "data", 4), tmp_path / "out", tmp_path / "work"
    command = [str(data), str(out), "--work", str(work), "--rehearse", "--tasks"]
    assert gpu.main([*command, "default", "step", "self-all"]) == 0
    self_all = Run(work / "self-all").settings
    shutil.rmtree(work)
    assert gpu.main([*command, *gpu_tasks.ARMS, *gpu_tasks.EXTRA]) == 0

    controls = ["order-2", "repeats"]
    assert sorted(run.name for run in work.iterdir()) == sorted([*controls, *gpu_tasks.EXTRA])
    for name in controls:
        control = Run(work / name).settings
        assert (control.method.weight[0], control.loop) == (
            self_all.method.weight[0],
            self_all.loop,
        )
        assert control.method.repeats == (name == "repeats")
        assert "linear_top1" in json.loads((out / f"{name}.txt").read_text().splitlines()[1])
