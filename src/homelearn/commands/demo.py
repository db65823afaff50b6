"""`demo`: the whole path on the handwritten digits that come with scikit-learn."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from homelearn.commands.evaluating import Evaluation, evaluate
from homelearn.commands.training import train
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.seeds import generator

TEST_IMAGES = 450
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


def demo(out: PathLike = "homelearn-demo") -> Evaluation:
    """Train on bundled digits in the folder `out`, and score the result."""
    folder = Path(out) / "digits"
    digits = load_digits()
    pixels = (digits.images * 255 / 16).round().astype(np.uint8)
    for place, index in enumerate(generator(0, "digits").permutation(len(pixels))):
        split = "test" if place < TEST_IMAGES else "train"
        file = folder / split / str(digits.target[index]) / f"{index:04}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index]).save(file)
    run = train(folder, out, **SETTINGS)
    log.info(f"Open {run.report_file}, then try `homelearn train` on your images.")
    return evaluate(run, folder)
