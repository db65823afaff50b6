"""Our whole training step, beside the bare network and beside a loop made of lightly's parts.

python benchmarks/step.py [--device cuda] [--only small resnet18 jpeg] [--against bare ...]

All have the same encoder, projector, batch and precision, and take turns. "bare" is the network
that we train, with all of its tuning, run forward and backward on one ready batch. "stock" is the
same with torch's own layers, still channels-last.
"""

import argparse
import copy
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from timing import hardware, interleaved, ratio
from torch import nn

import homelearn
from homelearn.core.devices import choose_device
from homelearn.fitting.assembling import assemble, new_method
from homelearn.models.whitening import first_layers
from homelearn.runs.folder import Run
from homelearn.training.hardware import Hardware, reusing_memory
from homelearn.training.loop import STEPS_BETWEEN_CHECKS
from homelearn.training.muon import REFRESH_EVERY
from homelearn.training.trainer import Trainer

PHOTO_SIZE = (500, 375)
COLUMNS = {
    "bare": "Share of the bare speed",
    "stock": "Share of the bare speed with stock layers",
    "lightly": "Times lightly's speed (its workers)",
    "compiled": "Gain from `--compile` (its start-up)",
}

Turn = Callable[[], object]


@dataclass(frozen=True)
class Case:
    title: str
    encoder: str
    size: int
    batch_size: int
    steps: int
    """In one turn."""
    rounds: int


def cases(device: torch.device) -> dict[str, Case]:
    titles = {
        "small": ("Small encoder, 32 pixels", "small", 32),
        "resnet18": ("ResNet-18, 32 pixels", "resnet18", 32),
        "jpeg": ("ResNet-18, JPEG files at 224", "resnet18", 224),
    }
    # Each turn holds whole periods of the optimiser, so that all of its work is counted.
    sizes = {"small": (256, 2, 7), "resnet18": (64, 1, 3), "jpeg": (16, 1, 3)}
    if device.type != "cpu":
        sizes = {"small": (256, 16, 3), "resnet18": (512, 8, 3), "jpeg": (128, 8, 3)}
    return {
        name: Case(*titles[name], batch_size, periods * REFRESH_EVERY, rounds)
        for name, (batch_size, periods, rounds) in sizes.items()
    }


def images_for(case: Case, folder: Path) -> np.ndarray | Path:
    """Crops of scikit-learn's two photographs: an array if they are small, else JPEG files."""
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    corners = np.random.default_rng(0).integers(50, size=(case.steps * case.batch_size, 2)).tolist()
    crops = (
        photos[index % 2].crop((left, top, left + PHOTO_SIZE[0], top + PHOTO_SIZE[1]))
        for index, (left, top) in enumerate(corners)
    )
    if case.size <= 32:
        return np.stack([crop.resize((case.size, case.size), reducing_gap=1) for crop in crops])
    folder.mkdir()
    for index, crop in enumerate(crops):
        crop.save(folder / f"{index:05}.jpg", quality=90)
    return folder


def plain_network(run: Run) -> nn.Module:
    manifest = run.manifest()
    backbone = manifest.encoder.backbone.build()
    if manifest.encoder.whitened:
        convolution, norm = first_layers(backbone)
        convolution.requires_grad_(False)
        norm.requires_grad_(False).register_forward_pre_hook(
            lambda layer, _: setattr(layer, "training", False)
        )
    projector = new_method(backbone, manifest.encoder.width, manifest.settings).projector
    return nn.Sequential(backbone, projector)


def bare_turn(network: nn.Module, images: torch.Tensor, mixed_precision: bool, steps: int) -> Turn:
    precision = partial(torch.autocast, images.device.type, torch.bfloat16, enabled=mixed_precision)
    with precision(), torch.no_grad():
        upstream = torch.randn_like(network(images))

    def turn() -> None:
        for _ in range(steps):
            network.zero_grad()
            with precision():
                output = network(images)
            output.backward(upstream)

    return turn


def lightly_turn(
    run: Run, images: np.ndarray | Path, case: Case, trainer: Trainer
) -> tuple[Turn, int]:
    """A turn of lightly's loop at its fastest number of workers, and that number."""
    from lightly_loop import Loop, dataset_of, loader_of, transform_like

    loop = Loop(plain_network(run), trainer.device, mixed_precision=trainer.in_bfloat16)
    dataset = dataset_of(images, transform_like(run.settings.augment))
    workers = loop.best_workers(dataset, case.batch_size, case.steps // 2)
    return partial(loop.through, loader_of(dataset, case.batch_size, workers, case.steps)), workers


def measure(case: Case, device: torch.device, against: list[str], folder: Path) -> list[str]:
    """The cells of the case's row."""
    images = images_for(case, folder / "photos")
    options = {"encoder": case.encoder, "image_size": case.size, "batch_size": case.batch_size}
    options |= {"augment": "photo", "epochs": 1000, "device": str(device), "max_time": 0}
    run = homelearn.train(images, folder / "run", **options)
    batches = assemble(run, Hardware(device))
    trainer = batches.trainer
    views = torch.cat(list(batches.views(trainer.step).large))
    ready = views.contiguous(memory_format=torch.channels_last)
    at_once = STEPS_BETWEEN_CHECKS[device.type]

    def turn_of(trainer: Trainer) -> Turn:
        return lambda: [
            trainer.advance_many(batches.views, at_once) for _ in range(case.steps // at_once)
        ]

    encoder, projector = copy.deepcopy((trainer.method.encoder, trainer.method.projector))
    tuned = nn.Sequential(encoder.backbone, projector)
    stock = plain_network(run).to(device, memory_format=torch.channels_last)
    turns, workers, start_up = {"ours": turn_of(trainer)}, 0, 0.0
    with reusing_memory(device):
        for name, network in {"bare": tuned, "stock": stock}.items():
            if name in against:
                turns[name] = bare_turn(network, ready, trainer.in_bfloat16, case.steps)
        if "lightly" in against:
            turns["lightly"], workers = lightly_turn(run, images, case, trainer)
        if "compiled" in against:
            compiled = assemble(run, Hardware(device)).trainer
            compiled.compile()
            began = time.monotonic()
            compiled.advance_many(batches.views, 1)
            start_up, turns["compiled"] = time.monotonic() - began, turn_of(compiled)
        seconds = interleaved(turns, case.rounds, device)

    def cell(name: str) -> str:
        slower = ratio(seconds[name], seconds["ours"])
        if name == "compiled":
            return f"{1 / slower:.2f} ({start_up:.0f} s)"
        return f"{slower:.1f} ({workers})" if name == "lightly" else f"{slower:.0%}"

    speed = case.steps * case.batch_size / statistics.median(seconds["ours"])
    return [case.title, str(case.batch_size), f"{speed:,.0f}", *map(cell, against)]


if __name__ == "__main__":
    names = list(cases(torch.device("cpu")))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=choose_device, default="auto")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--against", nargs="+", choices=COLUMNS, default=["bare", "lightly"])
    parser.add_argument("--batch-size", type=int)
    given = parser.parse_args()
    if "lightly" in given.against and not find_spec("lightly"):
        print("lightly is not installed, so it is left out.")
        given.against.remove("lightly")
    header = ["Network and data", "Batch", "Images a second", *map(COLUMNS.get, given.against)]
    print(f"{hardware(given.device)}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name in given.only:
        case = cases(given.device)[name]
        case = replace(case, batch_size=given.batch_size or case.batch_size)
        with tempfile.TemporaryDirectory() as scratch:
            cells = measure(case, given.device, given.against, Path(scratch))
        print("|", " | ".join(cells), "|", flush=True)
