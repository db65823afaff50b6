"""Large float32 matrix products, made fast on x86 CPUs.

torch hands them to MKL, which leaves an AMD CPU's AVX-512 unused. As a 1×1 convolution, the same
product goes to oneDNN, which uses it. With AVX2 alone, that gains nothing.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

# Below this many multiplications, preparing the convolution costs more than it saves.
_FEWEST_MULTIPLICATIONS = 2**25
_FEWEST_ROWS = 16
_STRIP_ROWS = 128
_ONEDNN_GAINS = (
    torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def linear(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`: (..., D) and (M, D) give (..., M), but for rounding."""
    if not _goes_to_onednn(rows, others):
        return F.linear(rows, others, bias)
    output = F.conv2d(_cells(rows), others[:, :, None, None], bias).movedim(1, -1)
    return output.reshape(*rows.shape[:-1], -1)


def gram(rows: Tensor) -> Tensor:
    """rows @ rowsᵀ. A CPU computes one triangle, in strips, and mirrors it."""
    count = len(rows)
    if not rows.is_cpu or count < 2 * _STRIP_ROWS:
        return linear(rows, rows)
    result = rows.new_empty(count, count)
    for start in range(0, count, _STRIP_ROWS):
        own = slice(start, start + _STRIP_ROWS)
        strip = linear(rows[start:], rows[own])
        result[start:, own] = strip
        result[own, start:] = strip.T
    return result


def add_product(total: Tensor, left: Tensor, right: Tensor, factor: float = 1) -> None:
    """total += factor · left @ right"""
    if _goes_to_onednn(left, right.T):
        # The transposed convolution takes `right` as it lies, which saves copying it.
        output = F.conv_transpose2d(_cells(left), right[:, :, None, None]).movedim(1, -1)
        total.add_(output.reshape(total.shape), alpha=factor)
    else:
        total.addmm_(left, right, alpha=factor)


def _cells(rows: Tensor) -> Tensor:
    """One channels-last image, with a cell for each row."""
    return rows.reshape(1, -1, 1, rows.shape[-1]).movedim(-1, 1)


def _goes_to_onednn(rows: Tensor, others: Tensor) -> bool:
    if torch.compiler.is_exporting() or torch.is_autocast_enabled("cpu"):
        return False
    gains = _ONEDNN_GAINS and rows.is_cpu and rows.dtype == torch.float32
    is_tall = others.ndim == 2 and rows.numel() >= _FEWEST_ROWS * rows.shape[-1]
    return gains and is_tall and rows.numel() * len(others) >= _FEWEST_MULTIPLICATIONS
