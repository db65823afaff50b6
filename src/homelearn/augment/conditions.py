"""What another day's light, lens or camera does to square (N, C, S, S) images in 0..1."""

import io
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from homelearn.augment.geometry import blur_matrices, resample, resampling_matrices

# In pixels. Less would leave a small image as it is.
_LEAST_SIGMA = 0.7


class Conditions(NamedTuple):
    """Each is 0 for no change."""

    exposure: float = 0
    """The logarithm of a gain."""
    warmth: float = 0
    """That of red's gain, and of the inverse of blue's."""
    tint: float = 0
    """That of green's gain."""
    blur: float = 0
    """A Gaussian's sigma, as a share of the side."""
    noise: float = 0
    """As a share of the images' own deviation."""
    compression: float = 0
    """100 less the quality of a JPEG file."""
    zoom: float = 0
    """The logarithm of the magnification."""


def under(images: Tensor, conditions: Conditions, bounded: bool = True) -> Tensor:
    """`bounded` pixels are a camera's 8 bits. Measurements are neither clipped nor compressed."""
    _, channels, size, _ = images.shape
    if conditions.zoom:
        images = _zoomed(images, float(np.exp(conditions.zoom)))
    if conditions.blur:
        blur = blur_matrices(images.new_tensor([max(_LEAST_SIGMA, conditions.blur * size)]), size)
        images = blur @ images @ blur.mT
    balance = (conditions.warmth, conditions.tint, -conditions.warmth) if channels == 3 else (0,)
    images = images * (images.new_tensor(balance) + conditions.exposure).exp()[:, None, None]
    if conditions.noise:
        seeded = torch.Generator().manual_seed(int(1e4 * images.abs().sum()) % 2**31)
        noise = torch.randn(len(images), 1, size, size, generator=seeded)
        images = images + conditions.noise * images.std() * noise
    if not bounded:
        return images
    images = images.clamp(0, 1)
    if conditions.compression and channels in (1, 3):
        quality = round(100 - conditions.compression)
        images = torch.stack([_as_jpeg(image, quality) for image in images])
    return images


def _zoomed(images: Tensor, factor: float) -> Tensor:
    """About the middle. What lies outside the frame is its reflection."""
    size = images.shape[2]
    length = images.new_tensor([1 / (3 * factor)])
    reading = resampling_matrices((1 - length) / 2, length, 3 * size, size)
    before, within, after = reading.split(size, 2)
    matrices = (before.flip(2) + within + after.flip(2)).expand(len(images), -1, -1)
    return resample(images, matrices, matrices)


def _as_jpeg(image: Tensor, quality: int) -> Tensor:
    pixels = (255 * image).round().byte().permute(1, 2, 0).squeeze(2).cpu().numpy()
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    decoded = np.atleast_3d(np.array(Image.open(file)))
    return torch.from_numpy(decoded).permute(2, 0, 1).to(image) / 255
