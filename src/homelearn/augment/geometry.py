"""Crop, flip, resize and blur as one pair of matrices for each image.

All four are linear and separable, so a whole batch costs two batched matrix products.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

# It stands in for a sigma of 0, by which one cannot divide.
_SMALLEST_SIGMA = 1e-3
# A Gaussian's far tails would be subnormal numbers, which CPUs multiply very slowly.
_LOWEST_EXPONENT = -30


def resampling_matrices(start: Tensor, length: Tensor, source: int, target: int) -> Tensor:
    """(N, target, source) matrices that read `length` of an axis from `start`, both in 0..1.

    A negative length reads backwards, which is a flip. The triangle filter widens when the
    image shrinks, which antialiases it.
    """
    outputs = (torch.arange(target, device=start.device) + 0.5) / target
    inputs = torch.arange(source, device=start.device) + 0.5
    centres = source * (start[:, None] + length[:, None] * outputs)
    support = (length.abs() * source / target).clamp(min=1)[:, None, None]
    distances = (centres[:, :, None] - inputs).abs_()
    weights = torch.sub(support, distances, out=distances).clamp_(min=0)
    return weights.div_(weights.sum(2, keepdim=True))


def blur_matrices(sigma: Tensor, size: int) -> Tensor:
    """(N, size, size) Gaussian blurs. A sigma of 0 gives the identity."""
    positions = torch.arange(size, device=sigma.device, dtype=sigma.dtype)
    exponent = -0.5 * (positions[:, None] - positions).square()
    exponent = exponent / sigma.clamp(min=_SMALLEST_SIGMA).square()[:, None, None]
    weights = exponent.clamp_(min=_LOWEST_EXPONENT).exp_()
    return weights.div_(weights.sum(2, keepdim=True))


def resample(images: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """vertical·image·horizontalᵀ, for (N, C, H, W) images and (N, S, H) and (N, S, W) matrices.

    The result is (N, C, S, S), channels-last, and costs O(N·C·H·S·(W + S)).
    """
    count, channels, height, width = images.shape
    size = vertical.shape[1]
    # Each product transposes its operand, so the layout changes without a copy.
    across = torch.bmm(horizontal, images.reshape(count, channels * height, width).mT)
    down = torch.bmm(vertical, across.view(count, size * channels, height).mT)
    return down.view(count, size, size, channels).permute(0, 3, 1, 2)


def rotate(images: Tensor, radians: Tensor) -> Tensor:
    """Turn square (N, C, S, S) images about their centres. Corners are filled by reflection."""
    size = images.shape[2]
    axis = (2 * torch.arange(size, device=images.device) + 1) / size - 1
    cosine = radians.cos()[:, None, None]
    sine = radians.sin()[:, None, None]
    x = axis[None, None, :]
    y = axis[None, :, None]
    grid = torch.stack([cosine * x - sine * y, sine * x + cosine * y], dim=3)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
