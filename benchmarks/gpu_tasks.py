"""The tasks of gpu.py. Each gives its result as text."""

import json
import shutil
import statistics
import subprocess
import sys
import time
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import huggingface_hub
import timm
import torch
from timing import hardware, interleaved

import homelearn
from homelearn.core.devices import choose_device
from homelearn.fitting.assembling import assemble
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.runs.folder import Run
from homelearn.training.hardware import Hardware
from homelearn.training.loop import STEPS_BETWEEN_CHECKS

ROOT = Path(__file__).parents[1]
FAST = "fast-cifar10"
# They differ only in the moments that they constrain.
ARMS = {
    "self-all": ["--orders=2,3", "--weight=40,2"],
    "order-2": ["--orders=2", "--weight=40"],
    "repeats": ["--orders=2,3", "--weight=40,2", "--repeats"],
}
TRAINING_SECONDS = 300
# About how many seconds each task takes on an H100. An arm takes its training's time besides.
PLAN = {"tests": 120, "default": 90, "detect": 45, "losses": 20, "step": 60, "pace": 70}
PLAN |= dict.fromkeys(ARMS, 50)
# These go on from call to call.
EXTRA = {"paper-self-all": 180, "paper-order-2": 180}
SCORING_SECONDS = 30


class OutOfTime(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Tasks:
    data: Path
    out: Path
    work: Path
    deadline: float
    training_seconds: float
    rehearse: bool

    @property
    def device(self) -> str:
        return "cpu" if self.rehearse else "cuda"

    def needed(self, name: str) -> float:
        return (PLAN | EXTRA)[name] + self.training_seconds * (name in ARMS)

    def result(self, name: str) -> str:
        """The saved one, if the task has run before."""
        file = self.out / f"{name}.txt"
        if not file.exists():
            if not self.rehearse and time.monotonic() + self.needed(name) > self.deadline:
                raise OutOfTime
            print(f"== {name}", flush=True)
            task = (
                partial(self.arm, name) if name in ARMS else getattr(self, name.replace("-", "_"))
            )
            result = task()
            file.write_text(f"{hardware(torch.device(self.device))}\n{result}\n")
            print(result, flush=True)
        return file.read_text().partition("\n")[2]

    def tests(self) -> str:
        return self._python("-m", "pytest", "--quiet", "tests/test_cuda.py")

    def default(self) -> str:
        run = self._fresh("default")
        random = self._random_backbone()
        flags = ["--image-size=28", "--epochs=1", "--cached-views=2"] * self.rehearse
        flags += ["--pretrained", f"--encoder={random}"] if random else []
        seconds = {
            "train": self._timed("train", self.data, "--out", run, *flags),
            "embed": self._timed("embed", run, self.data, "--out", self.work / "embeddings.npz"),
        }
        scores = {} if random else self._scores(run)
        return json.dumps({"published": not random, "seconds": seconds} | scores)

    def detect(self) -> str:
        parts, model = self._fresh("parts"), self._fresh("detector")
        self._python("examples/make_parts.py", parts)
        random = self._random_backbone()
        flags = ["--save", model, "--out", self._fresh("verdicts")]
        flags += [f"--encoder={random}"] if random else []
        command_seconds = self._timed("detect", parts / "good", parts / "new", *flags)

        detector = homelearn.load(model, device=self.device)
        files = sorted(parts.glob("new/*/*.png"))
        judge = partial(detector.detect, files)
        rounds = 1 if self.rehearse else 5
        seconds = interleaved({"judge": judge}, rounds, torch.device(self.device))["judge"]
        result = {
            "published": not random,
            "command_seconds": command_seconds,
            "ms_an_image": round(1000 * statistics.median(seconds) / len(files), 1),
        }
        if not random:
            failed = zip(files, judge().failed, strict=True)
            result["failed"] = [file.parent.name for file, has_failed in failed if has_failed]
        return json.dumps(result)

    def losses(self) -> str:
        flags = [f"--device={self.device}", "--only=ratios", *["--tiny"] * self.rehearse]
        return self._python("benchmarks/losses.py", *flags)

    def step(self) -> str:
        flags = ["--only=resnet18", "--against", "bare", "compiled"]
        if self.rehearse:
            flags = ["--only=small", "--batch-size=4", "--against=bare"]
        return self._python("benchmarks/step.py", f"--device={self.device}", *flags)

    def pace(self) -> str:
        """The epochs of every arm, on whichever machine. A short run's monitor would slow it."""
        run = Run(self._fresh("pace"))
        self._train(run, f"--recipe={FAST}", *ARMS["self-all"], "--max-time=0", compiles=False)
        compiles = not self.rehearse
        try:
            an_epoch = self._seconds_an_epoch(run, compiles)
        except Exception:
            # Without the compiler, the arms still give their accuracies.
            traceback.print_exc()
            compiles = False
            an_epoch = self._seconds_an_epoch(run, compiles)
        epochs = max(1, round(self.training_seconds / an_epoch))
        pace = {"seconds_an_epoch": round(an_epoch, 3), "epochs": epochs, "compiles": compiles}
        return json.dumps(pace)

    def _seconds_an_epoch(self, run: Run, compiles: bool) -> float:
        device = choose_device(self.device)
        assembly = assemble(run, Hardware(device))
        trainer = assembly.trainer
        if compiles:
            trainer.compile()
        steps = STEPS_BETWEEN_CHECKS[device.type]
        turn = partial(trainer.advance_many, assembly.views, steps)
        seconds = interleaved({"turn": turn}, 1 if self.rehearse else 9, device)["turn"]
        return statistics.median(seconds) / steps * trainer.step.per_epoch

    def arm(self, name: str) -> str:
        epochs = json.loads(self.result("pace"))["epochs"]
        return self._scored(name, f"--recipe={FAST}", *ARMS[name], f"--epochs={epochs}")

    def paper_self_all(self) -> str:
        flags = ["--recipe=paper-cifar10", "--method=home-t2-o3-self-all"]
        return self._scored("paper-self-all", *flags)

    def paper_order_2(self) -> str:
        return self._scored("paper-order-2", "--recipe=paper-cifar10", "--orders=2")

    def _scored(self, name: str, *flags: str) -> str:
        compiles = json.loads(self.result("pace"))["compiles"]
        run = Run(self.work / name)
        is_new = not run.path.exists()
        left = max(0, self.deadline - time.monotonic() - SCORING_SECONDS)
        seconds = self._train(run, *flags, f"--max-time={left:.0f}", compiles=compiles)
        if not run.is_finished:
            raise OutOfTime
        facts = {
            "epochs": run.settings.loop.epochs,
            "training_seconds": run.metrics()[-1]["seconds"],
            "command_seconds": seconds if is_new else None,
        }
        return json.dumps(facts | self._scores(run.path))

    def _train(self, run: Run, *flags: str, compiles: bool) -> float:
        tiny = ["--encoder=small", "--epochs=1", "--batch-size=4", "--head=8"] * self.rehearse
        compiling = ["--compile"] * compiles
        return self._timed("train", self.data, "--out", run.path, *flags, *compiling, *tiny)

    def _scores(self, run: Path) -> dict[str, object]:
        scores = json.loads(self._homelearn("eval", run, self.data, "--json", "--no-baselines"))
        kept = ("knn_top1", "linear_top1", "few_labels_top1", "intervals")
        return {key: scores[key] for key in kept}

    def _random_backbone(self) -> str | None:
        """Where the published weights are not at hand, random ones give times, but no scores."""
        file = f"timm/{DEFAULT_BACKBONE}", "model.safetensors"
        if isinstance(huggingface_hub.try_to_load_from_cache(*file), str):
            return None
        folder = self.work / "random"
        network = timm.create_model(DEFAULT_BACKBONE)
        timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
        return f"local-dir:{folder}"

    def _fresh(self, name: str) -> Path:
        """What a failed attempt has left would shorten the next one's time."""
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def _timed(self, *arguments: object) -> float:
        began = time.monotonic()
        self._homelearn(*arguments)
        return round(time.monotonic() - began, 1)

    def _homelearn(self, *arguments: object) -> str:
        return self._python("-m", "homelearn", *arguments, f"--device={self.device}")

    def _python(self, *arguments: object) -> str:
        command = [sys.executable, *map(str, arguments)]
        patience = None if self.rehearse else self.deadline - time.monotonic() + SCORING_SECONDS
        done = subprocess.run(
            command, cwd=ROOT, stdout=subprocess.PIPE, text=True, timeout=patience
        )
        if done.returncode:
            raise RuntimeError(f"{done.stdout}\nThis failed: {' '.join(command)}")
        return done.stdout
