"""Random views of a whole batch, on the batch's own device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.augment.colour import Floats, chroma_matrices, tone_matrices
from homelearn.augment.geometry import blur_matrices, resample, resampling_matrices, rotate
from homelearn.augment.options import AugmentOptions
from homelearn.core.devices import send

WIDEST_ASPECT = 4 / 3
# The customary blur has a sigma of 0.1 to 2 pixels in an image 224 wide.
BLUR_SIGMA = (0.1, 2.0)
BLUR_REFERENCE_SIZE = 224
LEAST_BLUR_SCALE = 0.5


@dataclass(frozen=True)
class ViewSet:
    """Views of one size. They are made together, since each operation has a fixed cost."""

    numbers: range
    """Their indices among a step's views, which decide their random draws."""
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


class _Sampler:
    """Draws for each view of each image of the global batch, then keeps this process's rows."""

    def __init__(self, rngs: Sequence[np.random.Generator], batch_size: int, rows: slice) -> None:
        self._rngs = rngs
        self._batch_size = batch_size
        self._rows = rows

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Floats:
        draws = np.array([rng.random(self._batch_size) for rng in self._rngs])
        return low + (high - low) * draws.T[self._rows].ravel()

    def chance(self, probability: float) -> NDArray[np.bool_]:
        return self.uniform() < probability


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
    rngs = [rng_of_view(number) for number in views.numbers]
    sampler = _Sampler(rngs, batch_size or len(images), rows)
    if options.jitter or options.greyscale:
        images = _recolour(images, options, sampler)
    else:
        images = images.repeat_interleave(views.count, dim=0, output_size=len(images) * views.count)
    images = _reframe(images, views, options, sampler)
    if bounded:
        images.clamp_(0, 1)
    if options.solarise and views.solarises:
        is_second = np.arange(len(images)) % views.count % 2 == 1
        is_solarised = is_second & sampler.chance(options.solarise)
        # Solarising is min(x, white − x). A white of infinity leaves an image as it is.
        white = _tensor(np.where(is_solarised, 1.0, np.inf), images.device).to(images.dtype)
        images = images.clamp_(max=white.view(-1, 1, 1, 1) - images)
    return images


def _tensor(values: NDArray[Any], device: torch.device) -> Tensor:
    return send(torch.from_numpy(values.astype(np.float32)), device)


def _recolour(images: Tensor, options: AugmentOptions, sampler: _Sampler) -> Tensor:
    """Each image once for each view, with that view's colours."""
    count, channels = images.shape[:2]
    is_jittered = sampler.chance(options.jitter)

    def change(strength: float) -> Floats:
        return np.where(is_jittered, sampler.uniform(-strength, strength), 0.0)

    brightness = 1 + change(options.brightness)
    contrast = 1 + change(options.contrast)
    saturation = 1 + change(options.saturation)
    hue = change(options.hue)
    if channels == 3:
        is_grey = sampler.chance(options.greyscale)
        mixing = chroma_matrices(np.where(is_grey, 0.0, saturation), hue)
    else:
        mixing = np.tile(np.eye(channels), (len(is_jittered), 1, 1))
    matrices = _tensor(np.stack(tone_matrices(mixing, brightness, contrast)), images.device)
    of_pixels, of_means = matrices.to(images.dtype).view(2, count, -1, channels)
    flat = images.flatten(2)
    means = flat.sum(2, keepdim=True) / flat.shape[2]
    offset = torch.bmm(of_means, means)
    return torch.bmm(of_pixels, flat).add_(offset).view(-1, *images.shape[1:])


def _reframe(images: Tensor, views: ViewSet, options: AugmentOptions, sampler: _Sampler) -> Tensor:
    """Crop, flip, resize, blur and turn each image."""
    device = images.device
    area = sampler.uniform(*views.area)
    # A large crop fits only when nearly square; narrowing the range avoids redrawing.
    widest_log_aspect = np.minimum(np.log(WIDEST_ASPECT), -np.log(area))
    aspect = np.exp(sampler.uniform(-1, 1) * widest_log_aspect)
    height = np.sqrt(area / aspect)
    width = np.sqrt(area * aspect)

    # A quarter turn is a transposition with one axis reversed; a half turn reverses both.
    is_turned = sampler.chance(options.quarter_turns)
    turns = np.where(is_turned, sampler.uniform(0, 4).astype(int), 0)
    upside_down = sampler.chance(options.vertical_flip) ^ (turns >= 2)
    mirrored = sampler.chance(options.flip) ^ np.isin(turns, (1, 2))

    # The vertical axes of all images come first, then the horizontal ones.
    length = np.concatenate([height, width])
    backwards = np.concatenate([upside_down, mirrored])
    margin = np.concatenate([sampler.uniform(), sampler.uniform()]) * (1 - length)
    start = np.where(backwards, margin + length, margin)
    signed_length = np.where(backwards, -length, length)
    spans = _tensor(np.stack([start, signed_length]), device)
    matrices = resampling_matrices(spans[0], spans[1], images.shape[2], views.size)
    matrices = matrices.unflatten(0, (2, len(images)))
    if options.blur:
        is_blurred = sampler.chance(options.blur)
        sigma = np.where(is_blurred, sampler.uniform(*BLUR_SIGMA), 0.0)
        sigma *= max(LEAST_BLUR_SCALE, views.size / BLUR_REFERENCE_SIZE)
        matrices = blur_matrices(_tensor(sigma, device), views.size) @ matrices
    vertical, horizontal = matrices.to(images.dtype)
    images = resample(images, vertical, horizontal)
    if options.quarter_turns:
        is_transposed = _tensor(turns % 2, device).bool()
        images = torch.where(is_transposed.view(-1, 1, 1, 1), images.mT, images)
    if options.rotate:
        degrees = sampler.uniform(-options.rotate, options.rotate)
        images = rotate(images, _tensor(np.radians(degrees), device))
    return images
