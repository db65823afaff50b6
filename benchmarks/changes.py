"""Next month's images, made with Pillow, and so not by the code that makes the probes."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFilter


def gained(image: Image.Image, gains: tuple[float, ...]) -> Image.Image:
    return Image.fromarray((np.asarray(image) * gains).round().clip(0, 255).astype(np.uint8))


def compressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=20)
    return Image.open(file)


def closer(image: Image.Image) -> Image.Image:
    box = np.tile(image.size, 2) * [0.1, 0.1, 0.9, 0.9]
    return image.resize(image.size, Image.Resampling.BICUBIC, box.tolist())


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "darker": partial(gained, gains=(0.6,)),
    "brighter": partial(gained, gains=(1.3,)),
    "warmer": partial(gained, gains=(1.2, 1, 0.8)),
    "cooler": partial(gained, gains=(0.9, 1, 1.1)),
    "softer": lambda image: image.filter(ImageFilter.GaussianBlur(max(image.size) / 100)),
    "compressed": compressed,
    "closer": closer,
}
OF_COLOUR = ("warmer", "cooler")
