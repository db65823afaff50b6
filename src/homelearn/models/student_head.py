"""From a student's pooled features to its teacher's embedding: a direction and a length.

Training shows no image of another kind, so the teacher's lengths cannot teach what to do with one.
As in the adapter, such an image has unusually long whitened features, and is shortened by that
factor.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class StudentHeadSpec:
    inputs: int
    width: int


class StudentHead(nn.Module):
    whitening: Tensor
    """Of the standardised features. Few images like the training ones come out longer than 1."""

    def __init__(self, spec: StudentHeadSpec) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(spec.inputs, affine=False)
        self.direction = nn.Linear(spec.inputs, spec.width)
        self.log_length = nn.Linear(spec.inputs, 1)
        self.register_buffer("whitening", torch.zeros(spec.inputs, spec.inputs))

    @torch.no_grad()
    def start_at_mean_of(self, targets: Tensor) -> None:
        # Steps of one size suit the weights and the bias only if the output is this long.
        scale = self.direction.out_features**0.5
        self.direction.bias.copy_(scale * F.normalize(targets).mean(0))
        self.log_length.weight.zero_()
        self.log_length.bias.fill_(targets.norm(dim=1).clamp(min=1e-12).log().mean())

    def forward(self, features: Tensor) -> Tensor:
        # In half precision, lengths would keep two digits.
        with torch.autocast(features.device.type, enabled=False):
            standardised = self.norm(features.to(self.whitening.dtype))
            excess = (standardised @ self.whitening).norm(dim=1, keepdim=True).clamp(min=1)
            # At the scale of the mean, a step of the weights changes the length little.
            log_length = self.log_length(standardised / standardised.shape[1])
            length = log_length.exp() / excess
            embeddings: Tensor = F.normalize(self.direction(standardised)) * length
            return embeddings
