"""Everything that needs a GPU, in pieces of under 10 minutes. Run it again until it says "Done".

python benchmarks/gpu.py CIFAR10 OUT [--minutes 9]

OUT keeps the runs, and a text file for each finished task. The exit status is 0 when all are done,
3 when some are left, and 1 when one has failed. Delete a task's file to repeat it.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from homelearn.runs.folder import Run

ROOT = Path(__file__).parents[1]
MORE_TO_DO = 3
# After --max-time, a run still has to save itself, and perhaps to write its report.
SECONDS_TO_STOP = 60

PAPER = ["--recipe=paper-cifar10"]
# At the paper's weight of 1, order 2 alone is too weak to be a fair control. These weights are
# tried in shorter runs, and judged on a fifth of the training images.
CONTROL_WEIGHTS = (1, 5, 20, 50)
TUNING_EPOCHS = 50


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Piece:
    out: Path
    deadline: float

    def task(self, name: str, *arguments: object, needs: int) -> str:
        """The output of Python with these arguments, which is started with `needs` seconds left."""
        file = self.out / f"{name}.txt"
        if not file.exists():
            file.write_text(self._python(name, *arguments, needs=needs))
        return file.read_text()

    def train_and_score(self, name: str, data: Path, *flags: str) -> dict:
        run = self.out / name
        if not (Run(run).has_progress and Run(run).is_finished):
            limit = f"--max-time={max(0, self.deadline - time.monotonic() - SECONDS_TO_STOP):.0f}"
            train = ["-m", "homelearn", "train", data, "--out", run, limit]
            self._python(name, *train, *flags, needs=3 * SECONDS_TO_STOP)
            if not Run(run).is_finished:
                raise OutOfTime
        return json.loads(
            self.task(name, "-m", "homelearn", "eval", run, data, "--json", needs=120)
        )

    def _python(self, name: str, *arguments: object, needs: int) -> str:
        if time.monotonic() + needs > self.deadline:
            raise OutOfTime
        print(f"== {name}", flush=True)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE, text=True
        )
        print(done.stdout, flush=True)
        if done.returncode:
            sys.exit(f"{name} failed.")
        return done.stdout


def everything(piece: Piece, data: Path) -> None:
    piece.task("tests", "-m", "pytest", "--quiet", "tests/test_cuda.py", needs=240)
    losses = ["benchmarks/losses.py", "--device=cuda", "--only", "ratios", "direct", "memory"]
    piece.task("losses", *losses, needs=180)
    for case in ("small", "resnet18", "jpeg"):
        step = ["benchmarks/step.py", "--device=cuda", f"--only={case}"]
        piece.task(f"step-{case}", *step, "--against", "bare", "lightly", "compiled", needs=300)
    piece.train_and_score("self-all", data, *PAPER, "--method=home-t2-o3-self-all")

    def control(weight: int) -> list[str]:
        return [*PAPER, "--orders=2", f"--weight={weight}"]

    def validation_score(weight: int) -> float:
        flags = [*control(weight), f"--epochs={TUNING_EPOCHS}"]
        return piece.train_and_score(f"tuning-{weight}", data / "train", *flags)["linear_top1"]

    piece.train_and_score("order-2", data, *control(max(CONTROL_WEIGHTS, key=validation_score)))
    piece.train_and_score("fast-cifar10", data, "--recipe=fast-cifar10", "--compile")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=9, help="6 or more")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    if options.minutes < 6:
        parser.error("The longest task needs --minutes 6.")
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device.")
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        everything(Piece(options.out.resolve(), deadline), options.data.resolve())
    except OutOfTime:
        print("Run the same command to continue.")
        sys.exit(MORE_TO_DO)
    print(f"Done, on {torch.cuda.get_device_name()}. The results are in {options.out}/*.txt")
