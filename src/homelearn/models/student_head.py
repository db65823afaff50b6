"""From a student's pooled features to its teacher's embedding: a direction and a length.

Training shows no image of another kind, so the teacher's lengths cannot teach what to do with one.
As in the adapter, such an image has unusually long whitened features, and is shortened by that
factor. They are those of the middle blocks, as the last ones learn to see only what was taught.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.models.adapter import Whitening


@dataclass(frozen=True)
class StudentHeadSpec:
    inputs: int
    width: int
    blocks: tuple[int, ...]
    """The middle ones, counted from 1. Without any, the backbone's output stands in for them."""
    pooled: int
    """The width of their pooled features."""


class StudentHead(nn.Module):
    def __init__(self, spec: StudentHeadSpec) -> None:
        super().__init__()
        self.spec = spec
        self.norm = nn.BatchNorm1d(spec.inputs, affine=False)
        self.direction = nn.Linear(spec.inputs, spec.width)
        self.log_length = nn.Linear(spec.inputs, 1)
        # It is fitted after training, so that few images like the training ones come out over 1.
        self.whitening = Whitening(torch.zeros(spec.pooled), torch.zeros(spec.pooled, spec.pooled))

    @torch.no_grad()
    def start_at_mean_of(self, targets: Tensor) -> None:
        # Steps of one size suit the weights and the bias only if the output is this long.
        scale = self.direction.out_features**0.5
        self.direction.bias.copy_(scale * F.normalize(targets).mean(0))
        self.log_length.weight.zero_()
        self.log_length.bias.fill_(targets.norm(dim=1).clamp(min=1e-12).log().mean())

    def forward(self, features: Tensor, pooled: Tensor) -> Tensor:
        # In half precision, lengths would keep two digits.
        with torch.autocast(features.device.type, enabled=False):
            standardised = self.norm(features.to(self.direction.weight.dtype))
            whitened = self.whitening(pooled.to(standardised.dtype))
            excess = whitened.norm(dim=1, keepdim=True).clamp(min=1)
            # At the scale of the mean, a step of the weights changes the length little.
            log_length = self.log_length(standardised / standardised.shape[1])
            length = log_length.exp() / excess
            embeddings: Tensor = F.normalize(self.direction(standardised)) * length
            return embeddings
