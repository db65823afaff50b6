"""Candidates for `--recipe fast-cifar10` in short runs, on validation images. They share one GPU.

python benchmarks/gpu_tuning.py CIFAR10 WORK [--epochs 20] [--device cuda]
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
from study_plan import Trial
from study_trial import Study, attempt

WIDE = {"head": [2048, 2048, 2048], "weight": [20, 2]}
CANDIDATES = {
    "A narrow projector": {"head": [1024, 1024, 512], "weight": [40, 2]},
    "A wide projector": WIDE,
    "Wide, with views of 24 pixels": WIDE | {"crop_size": 24},
    "Wide, with repeats": WIDE | {"repeats": True},
    "Wide, with repeats and order 4": WIDE
    | {"repeats": True, "orders": [2, 3, 4], "weight": [20, 2, 1]},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    shared = {"recipe": "fast-cifar10", "device": given.device, "crop_size": 32}
    study = Study({"cifar10": given.data}, given.work, given.epochs, shared, math.inf)
    trials = [Trial("tuning", name, options) for name, options in CANDIDATES.items()]
    with ProcessPoolExecutor(
        len(trials), get_context("spawn"), torch.set_num_threads, (2,)
    ) as pool:
        for future in [pool.submit(attempt, study, trial) for trial in trials]:
            print(future.exception() or future.result(), flush=True)
