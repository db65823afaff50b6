"""A transformer's linear layers in float32, made fast on x86 CPUs.

torch hands them to MKL, which takes nearly twice as long as oneDNN on an AMD CPU. As a 1×1
convolution, the same product goes to oneDNN.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.rerouting import Rerouting


def fast_token_layers() -> Rerouting:
    """A context in which the result differs only by rounding."""
    return Rerouting(F.linear, _linear)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    uses_mkl = input.is_cpu and torch.backends.mkl.is_available()
    if not uses_mkl or input.ndim < 3 or weight.ndim != 2 or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    cells = input.reshape(1, -1, 1, input.shape[-1]).movedim(-1, 1)
    output = F.conv2d(cells, weight[:, :, None, None], bias).movedim(1, -1)
    return output.reshape(*input.shape[:-1], -1)
