"""Everything that needs a GPU, by name, the most valuable first. It needs no network.

python benchmarks/gpu.py CIFAR10 OUT [--tasks NAME...] [--work DIR] [--minutes 9.5] [--rehearse]

Each call works for at most --minutes. Run it again until it says "Done". A task saves OUT/NAME.txt
as soon as it ends, and those few small files are all that another machine needs to go on. The exit
status is 0 when all are done, 3 when some are left, and 1 when one has failed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import timm
import torch
from timing import hardware

from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.runs.folder import Run

ROOT = Path(__file__).parents[1]
MORE_TO_DO = 3
# For each task of the default plan, about how many seconds it takes on an H100. They sum to 25
# minutes. None of this has been measured.
PLAN = {
    "tests": 120,
    "default": 120,
    "losses": 60,
    "step": 120,
    "pace": 90,
    "self-all": 495,
    "order-2": 495,
}
PAPER = ("paper-self-all", "paper-order-2")
# Of the time for a run, this much goes to starting, the report and the scores.
OVERHEAD_SECONDS, PACE_EPOCHS = 110, 6
SELF_ALL = ["--recipe=fast-cifar10", "--orders=2,3", "--weight=40,2"]
ORDER_2 = ["--recipe=fast-cifar10", "--orders=2", "--weight=40"]


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Tasks:
    data: Path
    out: Path
    work: Path
    deadline: float
    rehearse: bool

    @property
    def device(self) -> str:
        return "cpu" if self.rehearse else "cuda"

    def run(self, name: str) -> None:
        if (file := self.out / f"{name}.txt").exists():
            return
        if (
            not self.rehearse
            and time.monotonic() + PLAN.get(name, 2 * OVERHEAD_SECONDS) > self.deadline
        ):
            raise OutOfTime
        print(f"== {name}", flush=True)
        result = getattr(self, name.replace("-", "_"))()
        file.write_text(f"{hardware(torch.device(self.device))}\n{result}")
        print(result, flush=True)

    def tests(self) -> str:
        return self._python("-m", "pytest", "--quiet", "tests/test_cuda.py")

    def default(self) -> str:
        """Without the published weights, random ones give the times, though no scores."""
        cached = huggingface_hub.try_to_load_from_cache(
            f"timm/{DEFAULT_BACKBONE}", "model.safetensors"
        )
        flags = ["--image-size=28", "--epochs=1", "--cached-views=2"] * self.rehearse
        if not (is_published := isinstance(cached, str)):
            timm.models._hub.save_for_hf(
                timm.create_model(DEFAULT_BACKBONE), self.work / "random", safe_serialization=True
            )
            flags += ["--pretrained", f"--encoder=local-dir:{self.work / 'random'}"]
        run, began = self.work / "default", time.monotonic()
        self._homelearn("train", self.data, "--out", run, *flags)
        trained = time.monotonic()
        self._homelearn("embed", run, self.data, "--out", self.work / "embeddings.npz")
        seconds = {"train": round(trained - began), "embed": round(time.monotonic() - trained)}
        return json.dumps({"published": is_published, "seconds": seconds})

    def losses(self) -> str:
        flags = ["--tiny"] * self.rehearse
        return self._python(
            "benchmarks/losses.py", f"--device={self.device}", "--only=ratios", *flags
        )

    def step(self) -> str:
        flags = (
            ["--only=small", "--batch-size=4", "--against=bare"]
            if self.rehearse
            else ["--only=resnet18"]
        )
        return self._python("benchmarks/step.py", f"--device={self.device}", *flags)

    def pace(self) -> str:
        """The epochs that fit in one task. Both runs get as many, on whichever machine."""
        rows = self._trained(
            "pace", *SELF_ALL, f"--epochs={1 if self.rehearse else PACE_EPOCHS}"
        ).metrics()
        first, last = rows[(len(rows) - 1) // 2], rows[-1]
        an_epoch = (
            (last["seconds"] - first["seconds"])
            / max(1, last["step"] - first["step"])
            * last["step"]
            / last["epoch"]
        )
        return (
            "1"
            if self.rehearse
            else str(max(1, int((PLAN["self-all"] - OVERHEAD_SECONDS) / an_epoch)))
        )

    def self_all(self) -> str:
        return self._scored("self-all", *SELF_ALL, self._epochs())

    def order_2(self) -> str:
        return self._scored("order-2", *ORDER_2, self._epochs())

    def paper_self_all(self) -> str:
        return self._scored(PAPER[0], "--recipe=paper-cifar10", "--method=home-t2-o3-self-all")

    def paper_order_2(self) -> str:
        return self._scored(PAPER[1], "--recipe=paper-cifar10", "--orders=2", "--weight=40")

    def _epochs(self) -> str:
        self.run("pace")
        return f"--epochs={(self.out / 'pace.txt').read_text().split()[-1]}"

    def _trained(self, name: str, *flags: str) -> Run:
        left = max(0, self.deadline - time.monotonic() - OVERHEAD_SECONDS / 2)
        tiny = ["--encoder=small", "--epochs=1", "--batch-size=4", "--head=8"] * self.rehearse
        self._homelearn(
            "train", self.data, "--out", self.work / name, f"--max-time={left:.0f}", *flags, *tiny
        )
        if not (run := Run(self.work / name)).is_finished:
            raise OutOfTime
        return run

    def _scored(self, name: str, *flags: str) -> str:
        run = self._trained(name, *flags)
        scores = json.loads(self._homelearn("eval", run, self.data, "--json", "--no-baselines"))
        facts = {"epochs": run.settings.loop.epochs, "seconds": run.metrics()[-1]["seconds"]}
        return json.dumps(
            facts | {key: scores[key] for key in ("knn_top1", "linear_top1", "intervals")}
        )

    def _homelearn(self, *arguments: object) -> str:
        return self._python("-m", "homelearn", *arguments, f"--device={self.device}")

    def _python(self, *arguments: object) -> str:
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}\nThis failed: {' '.join(command)}")
        return done.stdout


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with a training and a test split")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=[*PLAN, *PAPER], default=list(PLAN))
    parser.add_argument(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir(), "homelearn-gpu"),
        help="for the runs",
    )
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument(
        "--rehearse", action="store_true", help="a tiny form of each task, on the CPU"
    )
    given = parser.parse_args(arguments)
    if not (given.rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no CUDA device.")
    given.out.mkdir(parents=True, exist_ok=True)
    folders = (each.resolve() for each in (given.data, given.out, given.work))
    tasks = Tasks(*folders, time.monotonic() + 60 * given.minutes, given.rehearse)
    try:
        for name in given.tasks:
            tasks.run(name)
    except OutOfTime:
        print("Run the same command to continue.")
        return MORE_TO_DO
    print(f"Done. The results are in {given.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
