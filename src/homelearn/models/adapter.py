"""The adapter: from a frozen backbone's pooled features to an embedding that fits the images.

Each part of the input is whitened in closed form and brought to unit length. An MLP, which the
method trains, adds a second unit vector. A fixed rotation then spreads the variance evenly, so
that a classifier which standardises each feature does not magnify the faint directions.

An image of another kind has unusually long whitened features, which unit vectors would hide. Its
embedding is shortened by that factor. No cosine changes, and a classifier can tell.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.models.heads import mlp


@dataclass(frozen=True)
class AdapterSpec:
    parts: tuple[tuple[int, int], ...]
    """The width of each part of the input, before and after whitening."""
    layers: tuple[int, ...]
    """The widths of the MLP. Without any, nothing is learned."""
    usual_length: float
    """Of the backbone's whitened features: few training images have longer ones."""

    @property
    def whitened_width(self) -> int:
        return sum(after for _, after in self.parts)

    @property
    def width(self) -> int:
        learned_width = self.layers[-1] if self.layers else 0
        return self.whitened_width + learned_width


class Whitening(nn.Module):
    """(N, D) to (N, K), by a centre (D,) and a matrix (D, K)."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, centre: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("matrix", matrix)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.matrix


class Adapter(nn.Module):
    rotation: Tensor
    scale: Tensor
    """Standardises the backbone's features, so that few training images' are longer than 1."""

    def __init__(self, spec: AdapterSpec) -> None:
        super().__init__()
        self.spec = spec
        self.whitenings = nn.ModuleList(
            Whitening(torch.zeros(inputs), torch.zeros(inputs, outputs))
            for inputs, outputs in spec.parts
        )
        self.mlp = mlp(spec.whitened_width, spec.layers, final_norm=True) if spec.layers else None
        rotation, _ = torch.linalg.qr(torch.randn(spec.width, spec.width))
        self.register_buffer("rotation", rotation)
        backbone_width, _ = spec.parts[0]
        self.register_buffer("scale", torch.zeros(backbone_width))

    def whiten(self, parts: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Unit rows, and the (N, 1) factor that shortens each embedding."""
        whitened = [whitening(part) for whitening, part in zip(self.whitenings, parts, strict=True)]
        units = torch.cat([F.normalize(part) for part in whitened], 1)

        standardised = (parts[0] - self.whitenings[0].get_buffer("centre")) * self.scale
        excess = whitened[0].norm(dim=1, keepdim=True) / self.spec.usual_length
        excess = excess.maximum(standardised.norm(dim=1, keepdim=True))
        return F.normalize(units), 1 / excess.clamp(min=1)

    def combine(self, whitened: Tensor) -> Tensor:
        units = [whitened]
        if self.mlp is not None:
            units.append(F.normalize(self.mlp(whitened)))
        return torch.cat(units, 1) @ self.rotation

    def forward(self, parts: list[Tensor]) -> Tensor:
        whitened, shortening = self.whiten(parts)
        return self.combine(whitened) * shortening
