"""Small generated images, and the settings that train on them quickly."""

import csv

import numpy as np
import torch
from PIL import Image

CLASSES = ("across", "checks", "down")
QUICK = {"pretrained": False, "epochs": 2, "batch_size": 12, "head": (32, 16), "device": "cpu"}
QUICK_FLAGS = [
    "--no-pretrained",
    "--epochs",
    "2",
    "--batch-size",
    "12",
    "--head",
    "32",
    "16",
    "--device",
    "cpu",
]


def stripes(kind, rng, size=16):
    y, x = np.mgrid[:size, :size] * rng.uniform(1.0, 1.6) + rng.uniform(0, 6, (2, 1, 1))
    wave = [np.sin(y), np.sin(x) * np.sin(y), np.sin(x)][kind % 3]
    pixels = (
        128 + 90 * wave[:, :, None] * rng.uniform(0.4, 1, 3) + rng.normal(0, 8, (size, size, 3))
    )
    return pixels.clip(0, 255).astype(np.uint8)


def stripe_array(count, size=16, seed=0):
    rng = np.random.default_rng(seed)
    return np.stack([stripes(index, rng, size) for index in range(count)])


def photographs(count, size=48, seed=0):
    """Pictures with detail at every scale, no two of them alike."""
    rng, cycles = np.random.default_rng(seed), np.fft.fftfreq(size, 1 / size)
    spectra = np.fft.fft2(
        rng.normal(size=(count, 3, size, size)) + 2 * rng.normal(size=(count, 1, size, size))
    )
    waves = np.fft.ifft2(spectra / (1 + np.hypot(cycles, cycles[:, None])) ** 1.3).real
    return (120 + 35 * waves / waves.std()).clip(0, 255).astype(np.uint8).transpose(0, 2, 3, 1)


def blobs(labels, features=32, spread=1.0, seed=0):
    """Rows around a centre for each class. The centres are the same for every seed."""
    centres = np.random.default_rng(99).normal(size=(50, features))
    noise = np.random.default_rng(seed).normal(size=(len(labels), features))
    return (centres[labels] + spread * noise).astype(np.float32)


def save_embeddings(path, rows, labels=None):
    """As `embed` writes them, with each class in a folder."""
    folders = [""] * len(rows) if labels is None else [f"c{label}/" for label in labels]
    paths = [f"{folder}{place}.png" for place, folder in enumerate(folders)]
    np.savez(path, embeddings=rows, paths=paths)
    return paths


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_classes(root, per_class, seed=0, classes=CLASSES, size=16):
    rng = np.random.default_rng(seed)
    for kind, name in enumerate(classes):
        for index in range(per_class):
            save(root / name / f"{name}{index:02}.png", stripes(kind, rng, size))
    return root


def same_weights(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
