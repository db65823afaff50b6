"""The predictors of predictability minimization."""

import torch
from torch import Tensor, nn


class UnitPredictors(nn.Module):
    """One small network for each code unit, which sees every unit but its own.

    All run in one batched operation. It maps (..., N, units) codes to predictions of that shape.
    With `copies`, that many independent sets run side by side on (copies, N, units).
    """

    others: Tensor

    def __init__(self, units: int, hidden: int = 0, copies: int | None = None) -> None:
        super().__init__()
        lead = () if copies is None else (copies,)
        self.register_buffer("others", 1 - torch.eye(units)[:, :, None], persistent=False)
        width = max(hidden, 1)
        scale = units**-0.5 if hidden else 0.0
        self.weight = nn.Parameter(scale * torch.randn(*lead, units, units, width))
        self.bias = nn.Parameter(torch.zeros(*lead, 1, units, width))
        self.readout = nn.Parameter(torch.zeros(*lead, 1, units, width)) if hidden else None
        self.readout_bias = nn.Parameter(torch.zeros(*lead, 1, units)) if hidden else None

    def forward(self, codes: Tensor) -> Tensor:
        weight = (self.weight * self.others).flatten(-2)
        sums: Tensor = (codes @ weight).unflatten(-1, self.weight.shape[-2:]) + self.bias
        if self.readout is None or self.readout_bias is None:
            return sums.squeeze(-1)
        return (sums.tanh() * self.readout).sum(-1) + self.readout_bias
