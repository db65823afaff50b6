import subprocess
import sys

import numpy as np
import pytest
import rank_worker
import tomli_w
import torch
from images import QUICK_FLAGS, stripe_array
from small_methods import CASES

import homelearn
from homelearn.runs.folder import Run


def torchrun(processes, *arguments, succeeds=True):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*launcher, f"--nproc-per-node={processes}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300 if succeeds else 60)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


@pytest.mark.parametrize("processes", [2, 3])
def test_gradients_equal_those_of_one_process_for_every_method_and_loss(processes, tmp_path):
    torchrun(processes, rank_worker.__file__, tmp_path)
    alone = rank_worker.outcomes()
    for rank in range(processes):
        gathered = torch.load(tmp_path / f"gathered {rank}.pt")
        torch.testing.assert_close(gathered, rank_worker.gathered_gradients())
        for case, ours, theirs in zip(
            CASES, torch.load(tmp_path / f"{rank}.pt"), alone, strict=True
        ):
            torch.testing.assert_close(
                ours, theirs, rtol=1e-6, atol=1e-8, msg=lambda m, c=case: f"{c}: {m}"
            )


def test_a_run_continues_on_another_number_of_processes(data, tmp_path):
    options = {
        "epochs": 2,
        "batch_size": 11,
        "optimiser": "sgd",
        "encoder": "small",
        "precision": "float32",
        "device": "cpu",
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    moved = Run(tmp_path / "moved")
    homelearn.train(data, moved, max_time=0, **options)
    done = torchrun(2, "-m", "homelearn", "train", data, "--out", moved.path, *flags)
    assert done.stderr.count("Continuing from step 1.") == 1
    assert moved.is_finished

    alone = homelearn.train(data, tmp_path / "alone", **options)
    torch.testing.assert_close(moved.weights(), alone.weights(), rtol=0, atol=5e-3)
    for key in ("step", "learning_rate"):
        assert [row[key] for row in moved.metrics()] == [row[key] for row in alone.metrics()]


def test_embedding_under_torchrun_gives_each_image_one_row(run, tmp_path):
    np.save(data := tmp_path / "x.npy", stripe_array(1100))
    torchrun(2, "-m", "homelearn", "embed", run.path, data, "--out", tmp_path / "e.npz")
    assert np.array_equal(
        np.load(tmp_path / "e.npz")["embeddings"], homelearn.load(run).embed(data)
    )


def test_an_adapter_trains_under_torchrun_as_it_does_alone(tiny_vit, data, tmp_path):
    options = tiny_vit | {"epochs": 3, "precision": "float32", "optimiser": "sgd"}
    (tmp_path / "c.toml").write_text(tomli_w.dumps(options))
    shared = tmp_path / "shared"
    torchrun(2, "-m", "homelearn", "train", data, "--out", shared, "--config", tmp_path / "c.toml")
    alone = homelearn.train(data, tmp_path / "alone", **options)
    ours, theirs = (homelearn.load(run).embed(data) for run in (shared, alone))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


ONE_RANK_FAILS = """
import os, sys
from homelearn.cli.main import main
from homelearn.training.trainer import Trainer
if os.environ["RANK"] == "1":
    Trainer.gradients = lambda *_: (_ for _ in ()).throw(RuntimeError("only here"))
sys.exit(main())
"""


def test_one_ranks_failure_ends_a_comparison_for_all(data, tmp_path):
    (script := tmp_path / "script.py").write_text(ONE_RANK_FAILS)
    flags = ["--out", tmp_path / "out", "--methods", "home", "vicreg", *QUICK_FLAGS]
    done = torchrun(2, script, "compare", data, *flags, succeeds=False)
    assert "only here" in done.stderr
