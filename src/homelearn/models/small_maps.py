"""Convolutions with tiny outputs, and the pooling after them, made fast to train on a CPU.

In bfloat16, oneDNN's gradient of the weights takes several times as long as one matrix product
of the unfolded input, and it is the largest cost of the small encoder's step.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOST_OUTPUT_CELLS = 64
# The unfolded input is large, so it is made a piece at a time.
ROWS_AT_ONCE = 8192


def speed_up_small_maps(network: nn.Module) -> None:
    """Changes the layers in place. Their weights, and what they compute, stay the same."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_plain(layer):
            layer.__class__ = _SmallMapConv2d
        elif type(layer) is nn.AdaptiveAvgPool2d and layer.output_size in (1, (1, 1)):
            layer.__class__ = _GlobalMean


def _is_plain(layer: nn.Conv2d) -> bool:
    return (
        layer.bias is None
        and layer.groups == 1
        and layer.dilation == (1, 1)
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )


def _in_bfloat16() -> bool:
    return torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


class _GlobalMean(nn.AdaptiveAvgPool2d):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu) or input.is_contiguous():
            return super().forward(input)
        # torch's own gradient is channels-first, which makes the layer below 8 times as slow.
        return input.movedim(-3, -1).mean((-3, -2))[..., None, None]


class _SmallMapConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        cells = input.shape[-2] * input.shape[-1] / (self.stride[0] * self.stride[1])
        if cells > MOST_OUTPUT_CELLS or not (self.training and input.is_cpu):
            return super().forward(input)
        if input.shape[2:] == self.kernel_size == (1, 1) and self.padding == (0, 0):
            return F.linear(input.flatten(1), self.weight.flatten(1))[:, :, None, None]
        if not _in_bfloat16():
            return super().forward(input)
        result: Tensor = _Convolve.apply(
            input.bfloat16(), self.weight.bfloat16(), self.stride, self.padding
        )
        return result


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        ctx.padding = padding
        return F.conv2d(x, weight, None, stride, padding)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        (gradient,) = upstream
        of_x = None
        if ctx.needs_input_grad[0]:
            of_x = torch.ops.aten.convolution_backward(
                gradient,
                x,
                weight,
                bias_sizes=None,
                stride=ctx.stride,
                padding=ctx.padding,
                dilation=(1, 1),
                transposed=False,
                output_padding=(0, 0),
                groups=1,
                output_mask=(True, False, False),
            )[0]
        outputs, inputs, height, width = weight.shape
        above, beside = ctx.padding
        of_weight = torch.zeros(outputs, height * width * inputs)
        images = max(1, ROWS_AT_ONCE // gradient[0, 0].numel())
        for x_part, gradient_part in zip(x.split(images), gradient.split(images), strict=True):
            padded = F.pad(x_part.permute(0, 2, 3, 1), (0, 0, beside, beside, above, above))
            windows = padded.unfold(1, height, ctx.stride[0]).unfold(2, width, ctx.stride[1])
            columns = windows.movedim(3, 5).reshape(-1, height * width * inputs)
            of_weight += gradient_part.permute(0, 2, 3, 1).reshape(-1, outputs).T @ columns
        of_weight = of_weight.view(outputs, height, width, inputs).permute(0, 3, 1, 2)
        return of_x, of_weight, None, None
