"""Finding out, without labels, whether an encoder from scratch should join the backbone.

Features that follow what varies in the images put them on a surface of few dimensions, where an
image's neighbours are each other's neighbours too. Features that follow noise do not.
"""

import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache
from homelearn.tasks.neighbours import clustering_coefficient

MOST_IMAGES = 2000
FEWEST_IMAGES = 200
# Where joining helped, both raw pixels and the small encoder had about twice the backbone's
# coefficient, or more. Where it did not, they had at most 1.4 times as much.
TRY_RATIO = 1.5
JOIN_RATIO = 1.6
# Raw pixels say nothing of images whose content moves about, so a backbone this poor is enough.
POOR_COEFFICIENT = 0.13
_PIXEL_SIDE = 32


def should_try(of_backbone: Tensor, cache: PixelCache) -> tuple[bool, str]:
    """Whether to train a small encoder at all, and why."""
    if len(cache) < FEWEST_IMAGES:
        return False, f"The backbone is used alone: {len(cache)} images are too few to do better."
    rows = _rows(len(cache))
    pixels = torch.cat([cache.resized([row], _PIXEL_SIDE).flatten(1) for row in rows])
    backbone = clustering_coefficient(of_backbone[rows])
    raw = clustering_coefficient(pixels - pixels.mean(0))
    figures = _figures(backbone, raw, "raw pixels")
    if raw > TRY_RATIO * backbone or backbone < POOR_COEFFICIENT:
        return True, f"The backbone may not suit these images: {figures}"
    return False, f"The backbone suits these images, and is used alone: {figures}"


def should_join(of_backbone: Tensor, of_small: Tensor) -> tuple[bool, str]:
    rows = _rows(len(of_backbone))
    backbone = clustering_coefficient(of_backbone[rows])
    small = clustering_coefficient(of_small[rows])
    figures = _figures(backbone, small, "the small encoder")
    if small > JOIN_RATIO * backbone:
        return True, f"A small encoder, trained from scratch, joins the backbone: {figures}"
    return False, f"The backbone is used alone, as training from scratch added little: {figures}"


def _rows(count: int) -> list[int]:
    rows: list[int] = generator(0, "joining").permutation(count)[:MOST_IMAGES].tolist()
    return rows


def _figures(backbone: float, other: float, name: str) -> str:
    return (
        f"an image's neighbours are each other's neighbours {backbone:.0%} of the time by the "
        f"backbone, and {other:.0%} by {name}."
    )
