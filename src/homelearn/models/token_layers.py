"""A transformer's linear layers, sent the fast way of `core.linear`."""

import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.rerouting import Rerouting


def fast_token_layers() -> Rerouting:
    """A context in which the result differs only by rounding."""
    return Rerouting(F.linear, _linear)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return linear(input, weight, bias) if input.ndim > 2 else F.linear(input, weight, bias)
