"""Images four times as wide as high: squashing them to a square, against padding and cropping.

python benchmarks/aspect.py DATA

The published backbone embeds each at 112 pixels, and a probe is cross-validated on training images.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import homelearn
from homelearn.tasks.folds import held_out_rounds
from homelearn.tasks.scores import hold_out, number_classes

SIDE, COUNT = 112, 400
WAYS = {
    "squashed": lambda image: image.resize((SIDE, SIDE), Image.Resampling.BILINEAR),
    "padded": lambda image: ImageOps.pad(image, (SIDE, SIDE), color=(128, 128, 128)),
    "cropped": lambda image: ImageOps.fit(image, (SIDE, SIDE)),
}


def strip(file: Path, rng: np.random.Generator) -> Image.Image:
    """A band across the middle of the picture."""
    image = Image.open(file).convert("RGB")
    return image.crop((0, image.height * 3 // 8, image.width, image.height * 5 // 8))


def row(file: Path, rng: np.random.Generator) -> Image.Image:
    """Four pictures of one class."""
    files = rng.choice(sorted(file.parent.iterdir()), 4)
    return Image.fromarray(np.hstack([Image.open(each).convert("RGB") for each in files]))


def lone(file: Path, rng: np.random.Generator) -> Image.Image:
    """The picture, somewhere on a ground of its own border's colour."""
    image = Image.open(file).convert("RGB")
    colour = tuple(np.median(np.asarray(image)[0], 0).astype(int).tolist())
    ground = Image.new("RGB", (4 * image.width, image.height), colour)
    ground.paste(image, (int(rng.integers(3 * image.width)), 0))
    return ground


if __name__ == "__main__":
    for name, widened in (("textures", strip), ("eurosat", row), ("blood", lone)):
        rng = np.random.default_rng(0)
        files = rng.choice(sorted(Path(sys.argv[1], name).glob("train/*/*")), COUNT, replace=False)
        images, (_, labels) = (
            [widened(f, rng) for f in files],
            number_classes(f.parent.name for f in files),
        )
        with tempfile.TemporaryDirectory() as run:
            encoder = homelearn.load(
                homelearn.train(images[:2], run, adapt="none", image_size=SIDE)
            )
        rounds = held_out_rounds(labels, groups := np.arange(COUNT))
        for way, squared in WAYS.items():
            scores = hold_out(encoder.embed([*map(squared, images)]), labels, rounds, ()).scores(
                groups
            )
            print(name, widened.__name__, way, scores.linear_top1, flush=True)
