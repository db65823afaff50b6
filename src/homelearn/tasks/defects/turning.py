"""Whether parts keep their place or lie at any angle, and turned and shifted views of them."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Turning one image onto another must leave at most this share of their difference.
MOST_DIFFERENCE_LEFT = 0.7
# Of the pixels' variance, that which the mean image must hold.
LEAST_SHARED = 0.5
_ANGLES = 24
_MOST_COMPARED = 16
# Of an image's variance. So much comes of resampling alone.
_ROUNDING = 0.003


def do_parts_stay(thumbnails: Tensor) -> bool:
    """For (N, C, H, W) small images."""
    centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
    return bool(centred.var(0).mean() < (1 - LEAST_SHARED) * centred.square().mean())


def do_parts_turn(thumbnails: Tensor) -> bool:
    """For (N, C, H, W) small images of the right shape."""
    grey = thumbnails[:_MOST_COMPARED].mean(1, keepdim=True)
    grey = grey - grey.mean((2, 3), keepdim=True)
    angles = torch.arange(_ANGLES) * (2 * torch.pi / _ANGLES)
    turned = (moved(grey, angle.expand(len(grey))) for angle in angles)
    differences = torch.stack([_least_differences(each, grey) for each in turned])
    rounding = _ROUNDING * grey.square().sum() / len(grey)
    least = differences.amin(0).mean() + rounding
    return bool(least < MOST_DIFFERENCE_LEFT * differences[0].mean())


def _least_differences(images: Tensor, others: Tensor) -> Tensor:
    """(N, N), over all shifts by half pixels. A turn could otherwise make up for a shift."""
    images, others = (F.interpolate(x, scale_factor=2, mode="bilinear") for x in (images, others))
    spectra = torch.fft.rfft2(images) * torch.fft.rfft2(others[:, 0]).conj()
    products: Tensor = torch.fft.irfft2(spectra, images.shape[2:]).amax((2, 3))
    return (images.square().sum((2, 3)) + others.square().sum((1, 2, 3)) - 2 * products) / 4


def moved(images: Tensor, angles: Tensor, shifts: Tensor | None = None) -> Tensor:
    """Turned about the middle, in radians, and shifted by (N, 2) pixels across and down."""
    height, width = images.shape[2:]
    shifts = torch.zeros(len(images), 2) if shifts is None else shifts
    across = [angles.cos(), -angles.sin() * height / width, 2 * shifts[:, 0] / width]
    down = [angles.sin() * width / height, angles.cos(), 2 * shifts[:, 1] / height]
    maps = torch.stack([*across, *down], 1).view(-1, 2, 3)
    grid = F.affine_grid(maps, list(images.shape), align_corners=False)
    # A reflection would show pieces of a second part.
    return F.grid_sample(images, grid, "bicubic", "border", align_corners=False)
