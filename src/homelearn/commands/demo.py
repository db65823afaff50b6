"""`demo`: the whole path on the handwritten digits that come with scikit-learn."""

import io
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from homelearn.commands.clustering import cluster
from homelearn.commands.evaluating import Evaluation, evaluate
from homelearn.commands.predicting import predict
from homelearn.commands.selecting import select
from homelearn.commands.training import train
from homelearn.core.files import PathLike
from homelearn.core.results import Blocks
from homelearn.core.seeds import generator
from homelearn.runs.folder import Run

TEST_IMAGES = 450
LABELS = 30
# Digits have no mirror image, and at 8 pixels a side a small crop leaves nothing.
SETTINGS: dict[str, Any] = {
    "encoder": "small",
    "augment": "photo",
    "epochs": 60,
    "flip": 0,
    "min_crop": 0.6,
    "rotate": 12,
    "jitter": 0,
    "solarise": 0,
    "head": (256, 32),
    "weight": (2, 0.5),
}


class Demo(Evaluation):
    walk: list[str]
    """What clustering, choosing labels and predicting then gave, and what to try next."""

    def blocks(self) -> Blocks:
        return [*Evaluation.blocks(self), "", *self.walk]


def demo(out: PathLike = "homelearn-demo") -> Demo:
    """Train on bundled digits in the folder `out`, score that, and classify from few labels."""
    folder = Path(out) / "digits"
    _write_digits(folder)
    run = train(folder, out, **SETTINGS)
    return Demo(**evaluate(run, folder), walk=_walk(run, folder))


def _write_digits(folder: Path) -> None:
    digits = load_digits()
    pixels = (digits.images * 255 / 16).round().astype(np.uint8)
    for position, index in enumerate(generator(0, "digits").permutation(len(pixels))):
        split = "test" if position < TEST_IMAGES else "train"
        file = folder / split / str(digits.target[index]) / f"{index:04}.png"
        if not (file.exists() and file.stat().st_size):
            content = io.BytesIO()
            Image.fromarray(pixels[index]).save(content, "PNG")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.getvalue())


def _walk(run: Run, folder: Path) -> list[str]:
    # The folders' names stand in for a person who labels.
    chosen = [folder / path for path in select(run, folder, LABELS).paths]
    result = predict(run, folder, (chosen, [file.parent.name for file in chosen]))
    pairs = zip(result.paths, result.predicted, strict=True)
    right = np.mean([Path(path).parent.name == digit for path, digit in pairs])
    label = ["homelearn", "label", str(run), str(folder), "--labels", str(run.path / "labels.csv")]
    return [
        f"`cluster` finds {cluster(run, folder)}",
        f"`select` chose {LABELS} images. With their labels, `predict` gets {right:.1%} of the "
        f"other {len(result.paths)} right.",
        f"The report is {run.report_file}. To label the digits yourself, run:",
        shlex.join(label),
    ]
