"""Small generated images, and the settings that train on them quickly."""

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
