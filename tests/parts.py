"""Generated parts to inspect: a plate with two studs, which may be scratched or lack one."""

import numpy as np
from images import save

SIZE = 40
SCRATCH = (slice(25, 27), slice(8, 18))


def plate(rng, scratched=False, studs=((12, 12), (28, 28))):
    y, x = np.mgrid[:SIZE, :SIZE] + rng.uniform(-0.6, 0.6, (2, 1, 1))
    pixels = 50 + 100 * (16.5 - np.maximum(abs(y - 20), abs(x - 20))).clip(0, 1)
    for row, column in studs:
        pixels += 70 * (4 - np.hypot(y - row, x - column)).clip(0, 1)
    if scratched:
        pixels[SCRATCH] = 30
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def plates(count, seed=0, **flaws):
    rng = np.random.default_rng(seed)
    return [plate(rng, **flaws) for _ in range(count)]


def write_mvtec(root, good=20):
    kinds = {
        "train/good": plates(good),
        "test/good": plates(4, 1),
        "test/scratch": plates(3, 2, scratched=True),
        "test/missing": plates(2, 3, studs=[(12, 12)]),
    }
    for folder, images in kinds.items():
        for number, image in enumerate(images):
            save(root / folder / f"{number:03}.png", image)
    mask = np.zeros((SIZE, SIZE), np.uint8)
    mask[23:29, 6:20] = 255
    for number in range(3):
        save(root / "ground_truth/scratch" / f"{number:03}_mask.png", mask)
    return root
