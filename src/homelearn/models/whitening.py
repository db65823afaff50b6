"""A first layer that is computed from the images and never trained.

Neighbouring pixels are so alike that gradient descent is slow to find the fine detail. This layer
hands on the principal components of each patch at one scale, and saves its own backward pass too.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.errors import HomelearnError

# A component with less than this share of a pixel's variance is mostly rounding error.
FAINTEST_COMPONENT = 1e-3


def first_layers(backbone: nn.Module) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    layers = [layer for layer in backbone.modules() if list(layer.parameters(recurse=False))]
    match layers:
        case [nn.Conv2d(groups=1) as convolution, nn.BatchNorm2d() as norm, _, *_]:
            return convolution, norm
    raise HomelearnError(
        "--whiten needs an encoder that begins with a convolution and batch norm, such as small "
        "or a ResNet."
    )


@torch.no_grad()
def fit_first_layer(backbone: nn.Module, batches: Iterable[Tensor]) -> None:
    """Set its filters from (N, C, H, W) images, as the backbone takes them.

    Each filter comes with its negative, so that the ReLU after it loses nothing.
    """
    convolution, _ = first_layers(backbone)
    weight = convolution.weight
    moments = torch.stack([_patch_moments(images, weight.shape[2:]) for images in batches]).mean(0)
    variances, axes = torch.linalg.eigh(moments)
    # The strongest first.
    variances = variances.flip(-1)
    axes = axes.flip(-1)
    pairs = (len(weight) + 1) // 2
    usable = min(pairs, int((variances > FAINTEST_COMPONENT * variances.mean()).sum()))
    if not usable:
        return
    components = (axes[:, :usable] * variances[:usable].rsqrt()).T
    # Where components are too few, as in grey images, mixtures of them fill the other filters.
    mixtures = F.normalize(torch.randn(pairs - usable, usable, dtype=moments.dtype))
    filters = torch.cat([components, mixtures @ components])
    signed = torch.cat([filters, -filters])[: len(weight)]
    weight.copy_(signed.view(weight.shape))


def _patch_moments(images: Tensor, kernel: tuple[int, ...]) -> Tensor:
    patches = F.unfold(images, kernel, stride=kernel).mT.flatten(0, 1).double()
    return patches.T @ patches / len(patches)
