"""Accuracy against time: `--recipe quick`, beside lightly's CIFAR-10 examples.

python benchmarks/race.py CIFAR10 [--device cuda] [--rivals SimCLR "Barlow Twins"]
python benchmarks/race.py             only draw the stored results again

All take turns of equal length, and start from the same encoder with the same weights. Our
time includes decoding the files and writing the report; lightly finds the images in memory.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
from labelled import Labelled
from lightly_loop import EXAMPLE_BATCH_SIZE, Loop, dataset_of, example, loader_of
from matplotlib.figure import Figure
from timing import hardware
from torch import nn

import homelearn
from homelearn.core.devices import choose_device
from homelearn.runs.folder import Run
from homelearn.training.hardware import reusing_memory

RESULTS = Path(__file__).parent / "results" / "race.json"
PLOT = Path(__file__).parent / "results" / "race.png"
TURNS = ("60s", "100s", "")
OURS = "homelearn, quick"


class Rival:
    def __init__(self, name: str, run: Run, data: Labelled, device: torch.device) -> None:
        self.encoder = run.encoder(str(device), initial=True, for_training=True)
        head, loss, transform = example(name, self.encoder.spec.width, self.encoder.preprocessing)
        self._loop = Loop(nn.Sequential(self.encoder.backbone, head), device, loss)
        # This puts the whitened layer's norm back on its fixed statistics.
        self.encoder.train()
        dataset = dataset_of(data.training_images, transform)
        workers = self._loop.best_workers(dataset, EXAMPLE_BATCH_SIZE, steps=8)
        steps = len(dataset) // EXAMPLE_BATCH_SIZE
        self._loader = loader_of(dataset, EXAMPLE_BATCH_SIZE, workers, steps)
        self._batches, self.steps = iter(()), 0

    def train_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with reusing_memory(self._loop.device):
            while time.monotonic() < deadline:
                if (batch := next(self._batches, None)) is None:
                    self._batches = iter(self._loader)
                else:
                    self._loop.step(batch)
                    self.steps += 1


def race(path: Path, device: torch.device, out: Path, names: list[str]) -> dict:
    data, elapsed = Labelled.read(path), 0.0
    rivals: dict[str, Rival] = {}
    points = []

    def note(name: str, steps: int, encoder: nn.Module) -> None:
        scores = data.scores(data.features(encoder))
        points.append({"name": name, "seconds": round(elapsed), "steps": steps, **scores})
        print(points[-1], flush=True)

    for turn in TURNS:
        began = time.monotonic()
        run = homelearn.train(path, out, recipe="quick", device=str(device), max_time=turn)
        seconds = time.monotonic() - began
        elapsed += seconds
        note(OURS, run.saved_step(), homelearn.load(run, device=str(device)))
        rivals = rivals or {n: Rival(n, run, data, device) for n in names}
        for name, rival in rivals.items():
            rival.train_for(seconds)
            note(f"lightly, {name}", rival.steps, rival.encoder)
        if run.is_finished:
            break
    untrained = data.scores(data.features(homelearn.load(run, initial=True)))
    return {"hardware": hardware(device), "untrained": untrained, "points": points}


def publish(results: dict) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    print("| Trained by | Seconds | Steps | kNN | Linear |\n|---|---|---|---|---|")
    for name in dict.fromkeys(point["name"] for point in results["points"]):
        own = [point for point in results["points"] if point["name"] == name]
        print("|", " | ".join(map(str, own[-1].values())), "|")
        own.insert(0, {"seconds": 0, **results["untrained"]})
        for panel, measure in zip(panels, ("linear_top1", "knn_top1"), strict=True):
            minutes = [point["seconds"] / 60 for point in own]
            panel.plot(minutes, [point[measure] for point in own], "o-", label=name)
    for panel, title in zip(panels, ("Linear probe", "kNN"), strict=True):
        panel.set(title=title, xlabel="Minutes of training")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Top-1 on the test split, %")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"CIFAR-10 ({results['hardware']})", fontsize="medium")
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--device", type=choose_device, default="cpu")
    parser.add_argument(
        "--rivals", nargs="+", choices=["SimCLR", "Barlow Twins"], default=["SimCLR"]
    )
    arguments = parser.parse_args()
    if arguments.data:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            results = race(arguments.data, arguments.device, Path(folder), arguments.rivals)
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    publish(json.loads(RESULTS.read_text()))
