"""Batch norm over the global batch of all processes, on any device.

torch's SyncBatchNorm refuses CPUs, and swaps layers, which drops whatever a subclass adds.
Catching the function instead covers every layer, and leaves the network as it is.
"""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.rerouting import Rerouting


def global_batch_norm() -> Rerouting:
    """Within this context, batch norm in training mode takes its statistics from all processes."""
    return Rerouting({F.batch_norm: _batch_norm})


def _batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return F.batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    with torch.no_grad():
        mean, variance, count = _global_statistics(_widen(x))
        if running_mean is not None and running_var is not None:
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * count / (count - 1), momentum)
    if weight is None:
        weight = torch.ones_like(mean)
    if bias is None:
        bias = torch.zeros_like(mean)
    scale = (variance + eps).rsqrt()
    result: Tensor = _Normalise.apply(x, weight, bias, mean, scale, count)
    return result


def _widen(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.ndim - 2))


def _global_statistics(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's mean, variance and count of values, over all processes' (N, C, ...) `x`."""
    local_variance, local_mean = torch.var_mean(x, _other_axes(x), correction=0)
    local_count = torch.full_like(local_mean, x.numel() // x.shape[1])
    local = torch.stack([local_mean, local_variance, local_count])
    by_process = [torch.empty_like(local) for _ in range(dist.get_world_size())]
    dist.all_gather(by_process, local)
    means, variances, counts = torch.stack(by_process, dim=1)
    count = counts.sum(0)
    shares = counts / count
    mean = (shares * means).sum(0)
    # The law of total variance: that within the processes, plus that between them.
    variance = (shares * (variances + (means - mean).square())).sum(0)
    return mean, variance, count


class _Normalise(torch.autograd.Function):
    """y = weight·u + bias, where u = (x − mean)·scale, for (N, C, ...) `x` and (C,) others.

    For a gradient g of y, that of x is weight·scale·(g − mean(g) − u·mean(g·u)), where the means
    are over the global batch.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        scale: Tensor,
        count: Tensor,
    ) -> Tensor:
        ctx.save_for_backward(x, weight, mean, scale, count)
        centred = x - _per_channel(mean, x)
        return (centred * _per_channel(scale * weight, x) + _per_channel(bias, x)).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, scale, count = ctx.saved_tensors
        gradient = _widen(upstream[0])
        axes = _other_axes(x)
        unit = (x - _per_channel(mean, x)) * _per_channel(scale, x)
        of_bias = gradient.sum(axes)
        of_weight = (gradient * unit).sum(axes)
        sums = torch.stack([of_bias, of_weight])
        dist.all_reduce(sums)
        shift = _per_channel(sums[0] / count, x)
        slope = _per_channel(sums[1] / count, x)
        of_x = (gradient - shift - unit * slope) * _per_channel(scale * weight, x)
        return of_x.to(x.dtype), of_weight, of_bias, None, None, None
