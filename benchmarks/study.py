"""Do higher orders help? A study of about 10 core-hours. Run it again to continue.

python benchmarks/study.py CIFAR10 FASHION_MNIST WORK [--max-time 2h]
python benchmarks/study.py ... --device cuda --workers 1 --recipe fast-cifar10 --epochs 100

Each result is added to a file in benchmarks/results. WORK holds only the unfinished runs.
"""

import argparse
import json
import os
import time
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import torch
from study_plan import Results, trials
from study_trial import Study, attempt

from homelearn.config.option import seconds
from homelearn.core.files import write_whole

RESULTS = Path(__file__).parent / "results"


def read_results(file: Path) -> Results:
    lines = file.read_text().splitlines() if file.exists() else []
    return {row["key"]: row for row in map(json.loads, lines)}


def conduct(study: Study, file: Path, workers: int) -> bool:
    """Whether the study is complete."""
    results, running = read_results(file), dict[Future, str]()
    threads = max(1, (os.cpu_count() or 1) // workers)
    with ProcessPoolExecutor(
        workers, get_context("spawn"), torch.set_num_threads, (threads,)
    ) as pool:
        while True:
            waiting = [t for t in trials(results) if t.key not in {*results, *running.values()}]
            if time.time() < study.deadline:
                for trial in waiting[: workers - len(running)]:
                    running[pool.submit(attempt, study, trial)] = trial.key
            if not running:
                return not waiting
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                if result := future.result():
                    results[key] = result
                    write_whole(file, "".join(json.dumps(row) + "\n" for row in results.values()))
                    print(key, result.get("linear_top1", "diverged"), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cifar10", "fashion", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--epochs", type=int, default=6, help="6 take a core 3 to 7 minutes")
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--max-time", type=seconds, default="")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    name = f"study-{given.recipe}-{given.epochs}"
    shared = {"recipe": given.recipe, "device": given.device, "augment": "photo"}
    data = {"cifar10": given.cifar10, "fashion": given.fashion}
    study = Study(data, given.work / name, given.epochs, shared, time.time() + given.max_time)
    given.results.mkdir(exist_ok=True)
    is_complete = conduct(study, given.results / f"{name}.jsonl", given.workers)
    print("The study is complete." if is_complete else "Run the same command to continue.")
