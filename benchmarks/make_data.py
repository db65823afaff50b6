"""Write the grey and the texture-like folders on which the defaults are checked.

python benchmarks/make_data.py textures OUT
python benchmarks/make_data.py fashion OUT --source FOLDER_OF_IDX_FILES
"""

import argparse
import gzip
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIZE = 64
COUNTS = {"train": 3000, "test": 1200}
SHAPES = {
    "waves": lambda field: field,
    "spots": lambda field: np.tanh(2 * (field - 0.8)),
    "holes": lambda field: -np.tanh(2 * (field - 0.8)),
    "cracks": lambda field: np.abs(field) ** 0.7,
}
STRETCHES = {"round": 1.0, "oval": 1.6, "long": 2.6}


def texture(rng: np.random.Generator, shape: str, stretch: str) -> NDArray[np.uint8]:
    """Filtered noise. Direction, scale, tint, lighting and grain vary, and name no class."""
    y, x = np.meshgrid(np.fft.fftfreq(SIZE), np.fft.fftfreq(SIZE), indexing="ij")
    angle, ratio = rng.uniform(0, np.pi), STRETCHES[stretch] ** 0.5
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    radius = np.hypot(along * ratio, across / ratio) / rng.uniform(0.06, 0.1)
    spectrum = np.fft.fft2(rng.normal(size=(SIZE, SIZE))) * np.exp(-4 * (radius - 1) ** 2)
    field = np.fft.ifft2(spectrum).real
    pattern = SHAPES[shape](field / field.std())
    pattern = (pattern - pattern.mean()) / pattern.std() * rng.uniform(0.04, 0.12)
    slope = rng.normal(0, 0.1, 2)[:, None] * np.linspace(-0.5, 0.5, SIZE)
    grey = rng.uniform(0.35, 0.65) + pattern + slope[0][:, None] + slope[1]
    pixels = grey[:, :, None] * rng.uniform(0.6, 1.2, 3) + rng.normal(0, 0.02, (SIZE, SIZE, 3))
    return (255 * pixels.clip(0, 1)).round().astype(np.uint8)


def save(out: Path, split: str, label: str, index: int, pixels: NDArray[np.uint8]) -> None:
    (out / split / label).mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(out / split / label / f"{index:05}.png")


def write_textures(out: Path) -> None:
    rng, classes = np.random.default_rng(0), list(product(SHAPES, STRETCHES))
    for split, count in COUNTS.items():
        for index in range(count):
            kind = classes[index % len(classes)]
            save(out, split, "-".join(kind), index, texture(rng, *kind))


def write_fashion(out: Path, source: Path) -> None:
    """The first 3,000 training images of Fashion-MNIST, and all of its test images."""
    for split, prefix, count in [("train", "train", COUNTS["train"]), ("test", "t10k", 10_000)]:
        images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
        for index in range(count):
            save(out, split, str(labels[8 + index]), index, pixels[index])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["textures", "fashion"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--source", type=Path, default=Path())
    arguments = parser.parse_args()
    if arguments.kind == "textures":
        write_textures(arguments.out)
    else:
        write_fashion(arguments.out, arguments.source)
