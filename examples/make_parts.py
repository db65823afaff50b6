"""Render brushed plates with four holes, to try `homelearn detect` on.

python examples/make_parts.py [FOLDER]

It writes 40 good plates to FOLDER/good, and 24 more to FOLDER/new, of which half are defective.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

SIDE = 448
HOLES = [(120, 120), (120, 328), (328, 120), (328, 328)]


def plate(rng: np.random.Generator, kind: str) -> Image.Image:
    brushing = gaussian_filter(rng.normal(0, 45, (SIDE, SIDE)), (0.6, 9))
    metal = Image.fromarray((rng.uniform(160, 175) + brushing).astype(np.uint8))
    draw = ImageDraw.Draw(metal)
    spot = rng.uniform(160, 270, 2)
    if kind == "scratch":
        path = spot + np.cumsum(rng.normal(0, 3, (7, 2)) + rng.choice((-6, 6), 2), 0)
        draw.line(path.ravel().tolist(), 115, 2)
    if kind == "pit":
        draw.circle(spot.tolist(), 4, 90)

    outline = Image.new("L", metal.size)
    draw = ImageDraw.Draw(outline)
    draw.rounded_rectangle((60, 60, 388, 388), 36, 255)
    for hole in rng.permutation(HOLES)[kind == "missing hole" :]:
        draw.circle(hole.tolist(), 22, 0)
    belt = Image.fromarray(rng.normal(45, 4, (SIDE, SIDE)).astype(np.uint8))
    pose = {"angle": rng.uniform(-2, 2), "translate": rng.uniform(-5, 5, 2).tolist()}
    metal, outline = (each.rotate(resample=Image.BICUBIC, **pose) for each in (metal, outline))
    return Image.composite(metal, belt, outline)


if __name__ == "__main__":
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "parts")
    rng = np.random.default_rng(0)
    new = {"good": 12, "scratch": 4, "pit": 4, "missing hole": 4}
    for folder, count in ({"good": 40} | {f"new/{kind}": n for kind, n in new.items()}).items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            plate(rng, Path(folder).name).save(root / folder / f"{number:02}.png")
