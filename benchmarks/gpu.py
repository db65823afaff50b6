"""Everything that needs a GPU, by name, the quickest first. It needs no network.

python benchmarks/gpu.py CIFAR10 OUT [--tasks NAME...] [--work DIR] [--minutes 9.5] [--rehearse]

Each call works for at most --minutes. Run it again until it says "Done". A task saves OUT/NAME.txt
as soon as it ends, and those few small files are all that another machine needs to go on. One that
fails saves OUT/NAME.failed, and the rest go on. The exit status is 0 when all are done, 1 when one
has failed, and else 3.
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
from gpu_tasks import EXTRA, PLAN, TRAINING_SECONDS, OutOfTime, Tasks

FAILED, MORE_TO_DO = 1, 3


def carry_out(tasks: Tasks, names: list[str]) -> int:
    failed, left = [], []
    # What has failed before must not use up the time of the rest.
    for name in sorted(names, key=lambda name: (tasks.out / f"{name}.failed").exists()):
        failure = tasks.out / f"{name}.failed"
        try:
            tasks.result(name)
        except OutOfTime:
            left.append(name)
        except Exception:
            failure.write_text(traceback.format_exc())
            print(failure.read_text(), flush=True)
            failed.append(name)
        else:
            failure.unlink(missing_ok=True)
    if left:
        print(f"Run the same command to continue with {', '.join(left)}.")
    if failed:
        print(f"Failed: {', '.join(failed)}.")
        return FAILED
    if left:
        return MORE_TO_DO
    print(f"Done. The results are in {tasks.out}")
    return 0


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with a training and a test split")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=[*PLAN, *EXTRA], default=list(PLAN))
    work = Path(tempfile.gettempdir(), "homelearn-gpu")
    parser.add_argument("--work", type=Path, default=work, help="for the runs")
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument(
        "--training-seconds", type=float, default=TRAINING_SECONDS, help="of each of the three arms"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="a tiny form of each task, on the CPU"
    )
    given = parser.parse_args(arguments)
    if not (given.rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no CUDA device.")
    given.out.mkdir(parents=True, exist_ok=True)
    tasks = Tasks(
        data=given.data.resolve(),
        out=given.out.resolve(),
        work=given.work.resolve(),
        deadline=time.monotonic() + 60 * given.minutes,
        training_seconds=given.training_seconds,
        rehearse=given.rehearse,
    )
    longest = max(map(tasks.needed, given.tasks))
    if longest >= 60 * given.minutes:
        parser.error(f"The longest of these tasks needs --minutes over {longest / 60:.1f}.")
    return carry_out(tasks, given.tasks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
