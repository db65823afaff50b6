"""Random views of a whole batch, on the batch's own device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from homelearn.augment.colour import Floats, chroma_matrices, tone_matrices
from homelearn.augment.geometry import blur_matrices, resample, resampling_matrices, rotate
from homelearn.augment.options import AugmentOptions
from homelearn.core.devices import send

WIDEST_ASPECT = 4 / 3
# The customary blur has a sigma of 0.1 to 2 pixels in an image 224 wide.
BLUR_SIGMA = (0.1, 2.0)
BLUR_REFERENCE_SIZE = 224


@dataclass(frozen=True)
class ViewSet:
    """Views of one size. They are made together, since each operation has a fixed cost."""

    numbers: range
    """Their places among a step's views, which decide their random draws."""
    size: int
    area: tuple[float, float]
    solarises: bool
    """Whether every second view may be solarised."""

    @property
    def count(self) -> int:
        return len(self.numbers)


def plan_views(
    options: AugmentOptions, large: int, small: int, fixed_size: bool
) -> tuple[ViewSet, ViewSet]:
    """The large views, and multi-crop's small ones, which show a quarter as much."""
    size = options.crop_size
    area = (options.min_crop, options.max_crop)
    small_size = size if fixed_size else size // 2
    small_area = (area[0] / 2, sum(area) / 4)
    return (
        ViewSet(range(large), size, area, solarises=True),
        ViewSet(range(large, large + small), small_size, small_area, solarises=False),
    )


class _Dice:
    """Draws for each view of each image of the global batch, then keeps this process's rows."""

    def __init__(self, rngs: Sequence[np.random.Generator], batch_size: int, rows: slice) -> None:
        self._rngs = rngs
        self._batch_size = batch_size
        self._rows = rows

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Floats:
        draws = np.array([rng.random(self._batch_size) for rng in self._rngs])
        return low + (high - low) * draws.T[self._rows].ravel()

    def chance(self, probability: float) -> Floats:
        return (self.uniform() < probability).astype(np.float64)


def augment(
    images: Tensor,
    views: ViewSet,
    options: AugmentOptions,
    rng_of_view: Callable[[int], np.random.Generator],
    *,
    batch_size: int | None = None,
    rows: slice = slice(None),
    bounded: bool = True,
) -> Tensor:
    """The views of square (N, C, H, H) float images, which are `rows` of a batch of `batch_size`.

    The result has N·count images: all views of the first, then all of the second, and so on.
    `bounded` pixels are kept in 0..1, as a camera would. Measurements are never clipped.
    """
    dice = _Dice([*map(rng_of_view, views.numbers)], batch_size or len(images), rows)

    def tensor(values: Floats) -> Tensor:
        return send(torch.from_numpy(values.astype(np.float32)), images.device)

    if options.jitter or options.greyscale:
        images = _recolour(images, options, dice, tensor)
    else:
        images = images.repeat_interleave(views.count, dim=0, output_size=len(images) * views.count)
    images = _reframe(images, views, options, dice, tensor)
    if bounded:
        images.clamp_(0, 1)
    if options.solarise and views.solarises:
        is_second = np.arange(len(images)) % views.count % 2
        chosen = is_second * dice.chance(options.solarise)
        white = tensor(np.where(chosen, 1.0, np.inf)).to(images.dtype)
        images = images.clamp_(max=white.view(-1, 1, 1, 1) - images)
    return images


def _recolour(
    images: Tensor, options: AugmentOptions, dice: _Dice, tensor: Callable[[Floats], Tensor]
) -> Tensor:
    count, channels = images.shape[:2]
    jittered = dice.chance(options.jitter)
    brightness, contrast, saturation, hue = (
        jittered * dice.uniform(-strength, strength)
        for strength in (options.brightness, options.contrast, options.saturation, options.hue)
    )
    if channels == 3:
        mixing = chroma_matrices((1 + saturation) * (1 - dice.chance(options.greyscale)), hue)
    else:
        mixing = np.tile(np.eye(channels), (len(jittered), 1, 1))
    matrices = np.stack(tone_matrices(mixing, 1 + brightness, 1 + contrast))
    of_pixels, of_means = tensor(matrices).to(images.dtype).view(2, count, -1, channels)
    flat = images.flatten(2)
    offset = torch.bmm(of_means, flat.sum(2, keepdim=True) / flat.shape[2])
    return torch.bmm(of_pixels, flat).add_(offset).view(-1, *images.shape[1:])


def _reframe(
    images: Tensor,
    views: ViewSet,
    options: AugmentOptions,
    dice: _Dice,
    tensor: Callable[[Floats], Tensor],
) -> Tensor:
    area = dice.uniform(*views.area)
    # A large crop fits only when nearly square; narrowing the range avoids redrawing.
    log_aspect = dice.uniform(-1, 1) * np.minimum(np.log(WIDEST_ASPECT), -np.log(area))
    height = np.sqrt(area / np.exp(log_aspect))
    width = np.sqrt(area * np.exp(log_aspect))

    # A quarter turn is a transposition with one axis reversed; a half turn reverses both.
    turns = (dice.chance(options.quarter_turns) * dice.uniform(0, 4)).astype(int)
    upside_down = dice.chance(options.vertical_flip) != (turns >= 2)
    mirrored = dice.chance(options.flip) != np.isin(turns, (1, 2))

    length = np.concatenate([height, width])
    backwards = np.concatenate([upside_down, mirrored])
    start = np.concatenate([dice.uniform(), dice.uniform()]) * (1 - length) + backwards * length
    spans = tensor(np.stack([start, np.where(backwards, -length, length)]))
    matrices = resampling_matrices(spans[0], spans[1], images.shape[2], views.size)
    matrices = matrices.unflatten(0, (2, len(images)))
    if options.blur:
        sigma = dice.chance(options.blur) * dice.uniform(*BLUR_SIGMA)
        blur = blur_matrices(tensor(sigma * max(0.5, views.size / BLUR_REFERENCE_SIZE)), views.size)
        matrices = blur @ matrices
    images = resample(images, *matrices.to(images.dtype))
    if options.quarter_turns:
        transposed = tensor((turns % 2).astype(np.float64)).bool().view(-1, 1, 1, 1)
        images = torch.where(transposed, images.mT, images)
    if options.rotate:
        images = rotate(images, tensor(np.radians(dice.uniform(-options.rotate, options.rotate))))
    return images
