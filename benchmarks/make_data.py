"""Write the folders, unlike photographs, on which the defaults are checked.

python benchmarks/make_data.py textures|spectrograms|constellations|digits OUT
python benchmarks/make_data.py fashion OUT --source FOLDER_OF_IDX_FILES
"""

import argparse
import gzip
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import signal
from sklearn.datasets import load_digits

SIZE = 64
COUNTS = {"train": 2000, "test": 600}
SHAPES = {
    "waves": lambda field: field,
    "spots": lambda field: np.tanh(2 * (field - 0.8)),
    "holes": lambda field: -np.tanh(2 * (field - 0.8)),
    "cracks": lambda field: np.abs(field) ** 0.7,
}
SWEEPS = {
    "rising": lambda time: time,
    "falling": lambda time: 1 - time,
    "arched": lambda time: np.sin(np.pi * time),
    "wavy": lambda time: np.sin(3 * np.pi * time) ** 2,
}
HARMONICS = {"pure": (1,), "even": (1, 2), "odd": (1, 3)}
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


def spectrogram(rng: np.random.Generator, sweep: str, harmonics: str) -> NDArray[np.uint8]:
    """A noisy call, whose pitch, depth and loudness vary and name no class."""
    time = np.linspace(0, 1, 64 * SIZE + 64)
    pitch = rng.uniform(0.05, 0.1) + rng.uniform(0.02, 0.05) * SWEEPS[sweep](time)
    phase = 2 * np.pi * pitch.cumsum()
    sound = sum(rng.uniform(0.3, 0.7) * np.sin(k * phase) for k in HARMONICS[harmonics])
    *_, power = signal.spectrogram(sound + rng.normal(size=len(time)), nperseg=128, noverlap=64)
    return (255 * (np.log10(power[SIZE:0:-1]) + 1).clip(0, 3) / 3).astype(np.uint8)


def constellation(rng: np.random.Generator, phases: str, rings: str) -> NDArray[np.uint8]:
    """A histogram of a radio signal's noisy symbols, at any phase and gain."""
    count = int(phases)
    symbols = np.exp(2j * np.pi * (rng.integers(count, size=400) / count + rng.uniform()))
    symbols *= rng.choice([1, 0.5][: int(rings)], 400) * rng.uniform(0.8, 1.1)
    points = [part + rng.normal(0, 0.16, 400) for part in (symbols.real, symbols.imag)]
    counts, *_ = np.histogram2d(*points, bins=SIZE, range=[(-1.6, 1.6)] * 2)
    return (80 * counts).clip(0, 255).astype(np.uint8)


def save(out: Path, split: str, label: str, index: int, pixels: NDArray[np.uint8]) -> None:
    (out / split / label).mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(out / split / label / f"{index:05}.png")


def write_drawn(out: Path, draw: Callable[..., NDArray[np.uint8]], *traits: Sequence[str]) -> None:
    rng, classes = np.random.default_rng(0), list(product(*traits))
    for split, count in COUNTS.items():
        for index in range(count):
            kind = classes[index % len(classes)]
            save(out, split, "-".join(kind), index, draw(rng, *kind))


def write_digits(out: Path) -> None:
    digits = load_digits()
    for index, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        pixels = (image * 255 / 16).round().astype(np.uint8)
        save(out, "train" if index % 4 else "test", str(label), index, pixels)


def write_fashion(out: Path, source: Path) -> None:
    """The first training and test images of Fashion-MNIST."""
    for split, prefix, count in [
        ("train", "train", COUNTS["train"]),
        ("test", "t10k", COUNTS["test"]),
    ]:
        images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
        for index in range(count):
            save(out, split, str(labels[8 + index]), index, pixels[index])


if __name__ == "__main__":
    writers = {
        "textures": lambda given: write_drawn(given.out, texture, SHAPES, STRETCHES),
        "spectrograms": lambda given: write_drawn(given.out, spectrogram, SWEEPS, HARMONICS),
        "constellations": lambda given: write_drawn(given.out, constellation, "34568", "12"),
        "digits": lambda given: write_digits(given.out),
        "fashion": lambda given: write_fashion(given.out, given.source),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=writers)
    parser.add_argument("out", type=Path)
    parser.add_argument("--source", type=Path, default=Path())
    arguments = parser.parse_args()
    writers[arguments.kind](arguments)
