"""Kill trainings at random moments, and check that they end as uninterrupted ones do.

python benchmarks/kills.py [--kills 50]
"""

import argparse
import contextlib
import io
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import homelearn
from homelearn.runs.folder import Run

METHODS = ("home", "moco", "dino", "pm")


def train(data: Path, out: Path, method: str) -> None:
    torch.set_num_threads(1)
    with open(out.parent / "log", "a") as log, contextlib.redirect_stderr(log):
        # A checkpoint after every step puts many of the kills inside a write.
        homelearn.train(
            data,
            out,
            encoder="small",
            method=method,
            epochs=12,
            batch_size=24,
            checkpoint_every=0,
            device="cpu",
        )


def state(run: Run) -> tuple[object, ...]:
    weights = {name: tensor.tolist() for name, tensor in run.checkpoint()["method"].items()}
    rows = [{key: row[key] for key in row if key != "seconds"} for row in run.metrics()]
    return weights, rows, run.encoder_file.read_bytes()


def main(kills: int, folder: Path) -> None:
    # Each training is a fresh process, forked after the imports, so kills land in the work.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["homelearn.commands.training"])
    data, rng = folder / "data.npy", random.Random(0)
    np.save(data, np.random.default_rng(0).integers(256, size=(96, 16, 16, 3), dtype=np.uint8))

    def attempt(run: Run, method: str, limit: float | None = None) -> bool:
        process = context.Process(target=train, args=(data, run.path, method))
        process.start()
        process.join(limit)
        was_killed = process.is_alive()
        process.kill()
        process.join()
        assert was_killed or process.exitcode == 0, (folder / "log").read_text()
        return was_killed

    for number, method in enumerate(METHODS):
        whole, due, runs = Run(folder / method), len(range(number, kills, len(METHODS))), 0
        attempt(whole, method)
        began = time.monotonic()
        attempt(Run(folder / f"{method}-timed"), method)
        duration, left = time.monotonic() - began, due
        while left:
            run, runs = Run(folder / f"{method}-{runs}"), runs + 1
            while attempt(run, method, rng.uniform(0, duration / 2) if left else None):
                left -= 1
                if run.checkpoint_file.exists():
                    with contextlib.redirect_stderr(io.StringIO()):
                        homelearn.load(run)
            assert state(run) == state(whole), f"{run} differs from the uninterrupted run"
        print(f"{method}: {due} kills in {runs} runs, all bit-identical", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().kills, Path(temporary))
