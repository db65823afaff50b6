"""What can be checked of benchmarks/gpu.py without a GPU."""

import math
import time
from types import SimpleNamespace

import pytest
from gpu import OutOfTime, Piece, everything
from images import write_classes

from homelearn.runs.folder import Run


def test_a_task_runs_once_and_only_with_enough_time_left(tmp_path):
    hurried, unhurried = Piece(tmp_path, time.monotonic() + 5), Piece(tmp_path, math.inf)
    with pytest.raises(OutOfTime):
        hurried.task("sum", "-c", "print(1 + 1)", needs=60)
    with pytest.raises(SystemExit, match="sum failed"):
        unhurried.task("sum", "-c", "1 / 0", needs=60)
    assert unhurried.task("sum", "-c", "print(1 + 1)", needs=60) == "2\n"
    assert hurried.task("sum", "-c", "1 / 0", needs=60) == "2\n"


def test_a_run_is_trained_and_scored(tmp_path):
    data, piece = write_classes(tmp_path / "data", 10), Piece(tmp_path, time.monotonic() + 600)
    assert piece.train_and_score("run", data, "--epochs=2", "--no-pretrained")["linear_top1"] > 50


def test_the_command_accepts_every_run_and_the_control_gets_its_best_weight(cli, tmp_path):
    write_classes(tmp_path / "data" / "train", 2)
    runs = {}

    class Rehearsal:
        def task(self, *arguments, needs):
            pass

        def train_and_score(self, name, data, *flags):
            tiny = [*flags, "--encoder=small", "--no-compile", "--max-time=0"]
            status, _, err = cli("train", data, "--out", tmp_path / name, *tiny)
            assert status == 0, err
            runs[name] = SimpleNamespace(**Run(tmp_path / name).settings.to_dict())
            return {"linear_top1": 80 if name == "tuning-20" else 70}

    everything(Rehearsal(), tmp_path / "data")
    second, third = runs["order-2"], runs["self-all"]
    assert (second.orders, second.weight, second.epochs) == ((2,), (20,), 800)
    assert (third.orders, third.weight, third.epochs) == ((2, 3), (1,), 800)
    assert (second.head, second.learning_rate) == (third.head, third.learning_rate)
