"""`demo`: the whole path on the handwritten digits that come with scikit-learn."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from homelearn.core.seeds import generator
from homelearn.runs.evaluating import evaluate
from homelearn.runs.training import train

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


def demo(out: Path) -> dict[str, Any]:
    folder = out / "digits"
    digits = load_digits()
    pixels = (digits.images * 255 / 16).round().astype(np.uint8)
    for place, index in enumerate(generator(0, "digits").permutation(len(pixels))):
        split = "test" if place < TEST_IMAGES else "train"
        file = folder / split / str(digits.target[index]) / f"{index:04}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index]).save(file)
    return evaluate(train(folder, out, **SETTINGS), folder)
