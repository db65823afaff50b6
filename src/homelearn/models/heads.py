"""The layers that sit on an encoder during training, and are dropped afterwards."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def mlp(inputs: int, widths: Sequence[int], final_norm: bool = False) -> nn.Sequential:
    """Linear layers, with batch norm and ReLU between them."""
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *widths]):
        if layers:
            layers += [nn.BatchNorm1d(before), nn.ReLU(inplace=True)]
        layers.append(nn.Linear(before, after, bias=False))
    if final_norm:
        layers.append(nn.BatchNorm1d(widths[-1], affine=False))
    return nn.Sequential(*layers)


class Prototypes(nn.Module):
    """The cosine similarity of each sample to `count` learned directions."""

    def __init__(self, features: int, count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(F.normalize(torch.randn(count, features)))

    def forward(self, z: Tensor) -> Tensor:
        # A sharp softmax follows, which would magnify the rounding of half precision.
        with torch.autocast(z.device.type, enabled=False):
            return F.linear(F.normalize(z.to(self.weight.dtype)), F.normalize(self.weight))
