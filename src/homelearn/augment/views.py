"""Random views of a whole batch, on the batch's own device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from homelearn.augment.colour import Floats, chroma_matrices, tone_matrices
from homelearn.augment.geometry import blur_matrices, resample, resampling_matrices, rotate
from homelearn.core.devices import send
from homelearn.options import AugmentOptions

WIDEST_ASPECT = 4 / 3
# The customary blur has a sigma of 0.1 to 2 pixels in an image 224 wide.
BLUR_SIGMA = (0.1, 2.0)
BLUR_REFERENCE_SIZE = 224


@dataclass(frozen=True)
class View:
    """What sets one view of a step apart from the others."""

    size: int
    area: tuple[float, float]
    may_solarise: bool


class _Dice:
    """Draws for the whole global batch, then keeps this process's rows of it."""

    def __init__(self, rng: np.random.Generator, batch_size: int, rows: slice) -> None:
        self._rng, self._batch_size, self._rows = rng, batch_size, rows

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Floats:
        return self._rng.uniform(low, high, self._batch_size)[self._rows]

    def chance(self, probability: float) -> Floats:
        return (self.uniform() < probability).astype(np.float64)


def augment(
    images: Tensor,
    view: View,
    options: AugmentOptions,
    rng: np.random.Generator,
    *,
    batch_size: int | None = None,
    rows: slice = slice(None),
    bounded: bool = True,
) -> Tensor:
    """One view of (N, C, H, W) float images, which are `rows` of a batch of `batch_size`.

    `bounded` pixels are kept in 0..1, as a camera would. Measurements are never clipped.
    """
    dice = _Dice(rng, batch_size or len(images), rows)

    def tensor(values: Floats) -> Tensor:
        return send(torch.from_numpy(values.astype(np.float32)), images.device)

    if options.jitter or options.greyscale:
        images = _recolour(images, options, dice, tensor)
    images = _reframe(images, view, options, dice, tensor)
    if bounded:
        images.clamp_(0, 1)
    if options.solarise and view.may_solarise:
        chosen = tensor(dice.chance(options.solarise)).view(-1, 1, 1, 1)
        images = images.addcmul_((1 - 2 * images).clamp_(max=0), chosen)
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
        mixing = np.tile(np.eye(channels), (count, 1, 1))
    of_pixels, of_means = tone_matrices(mixing, 1 + brightness, 1 + contrast)
    flat = images.flatten(2)
    offset = torch.bmm(tensor(of_means), flat.mean(2, keepdim=True))
    return torch.bmm(tensor(of_pixels), flat).add_(offset).view(images.shape)


def _reframe(
    images: Tensor,
    view: View,
    options: AugmentOptions,
    dice: _Dice,
    tensor: Callable[[Floats], Tensor],
) -> Tensor:
    area = dice.uniform(*view.area)
    # A large crop fits only when nearly square; narrowing the range avoids redrawing.
    log_aspect = dice.uniform(-1, 1) * np.minimum(np.log(WIDEST_ASPECT), -np.log(area))
    height, width = np.sqrt(area / np.exp(log_aspect)), np.sqrt(area * np.exp(log_aspect))

    # A quarter turn is a transposition with one axis reversed; a half turn reverses both.
    turns = (dice.chance(options.quarter_turns) * dice.uniform(0, 4)).astype(int)
    upside_down = dice.chance(options.vertical_flip) != (turns >= 2)
    mirrored = dice.chance(options.flip) != np.isin(turns, (1, 2))

    matrices = []
    for length, backwards, source in zip(
        (height, width), (upside_down, mirrored), images.shape[2:], strict=True
    ):
        start = dice.uniform() * (1 - length) + backwards * length
        signed = np.where(backwards, -length, length)
        matrices.append(resampling_matrices(tensor(start), tensor(signed), source, view.size))
    if options.blur:
        sigma = dice.chance(options.blur) * dice.uniform(*BLUR_SIGMA)
        blur = blur_matrices(tensor(sigma * max(0.5, view.size / BLUR_REFERENCE_SIZE)), view.size)
        matrices = [blur @ matrix for matrix in matrices]
    images = resample(images, *matrices)
    if options.quarter_turns:
        transposed = tensor((turns % 2).astype(np.float64)).bool().view(-1, 1, 1, 1)
        images = torch.where(transposed, images.mT, images)
    if options.rotate:
        images = rotate(images, tensor(np.radians(dice.uniform(-options.rotate, options.rotate))))
    return images
