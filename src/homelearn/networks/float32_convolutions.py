"""Two forms of a 3×3 convolution, padded by 1, that beat oneDNN's on small maps in float32.

Both are matrix products on channels-last tensors, and differ from torch's only by rounding.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

WINOGRAD_SIDE = 8
_TILE, _POINTS = 4, (0, 1, -1, 2, -2)
_SPAN = len(_POINTS) + 1


def by_kernel_rows(x: Tensor, weight: Tensor, stride: tuple[int, int]) -> Tensor:
    """Neighbouring cells lie side by side in memory, so nothing is unfolded or padded."""
    cells_first = (each.movedim(1, -1).contiguous() for each in (x, weight))
    result: Tensor = _ByKernelRows.apply(*cells_first, stride)
    return result.movedim(-1, 1)


class _ByKernelRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        sides = ((side - 1) // step + 1 for side, step in zip(x.shape[1:3], stride, strict=True))
        y = x.new_zeros(len(x), *sides, len(weight))
        for inputs, taps, cell in _pieces(x, weight, y, stride):
            cell.addmm_(inputs, taps.T)
        return y

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (x, weight), of_y = ctx.saved_tensors, upstream[0].contiguous()
        of_x, of_weight = None, torch.zeros_like(weight)
        for inputs, of_taps, of_cell in _pieces(x, of_weight, of_y, ctx.stride):
            of_taps.addmm_(of_cell.T, inputs)
        if ctx.needs_input_grad[0]:
            of_x = torch.zeros_like(x)
            for of_inputs, taps, of_cell in _pieces(of_x, weight, of_y, ctx.stride):
                of_inputs.addmm_(of_cell, taps)
        return of_x, of_weight, None


def _pieces(
    x: Tensor, weight: Tensor, y: Tensor, stride: tuple[int, int]
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Views of the three, for each cell of `y` and each kernel row that falls inside `x`."""
    for row, column, kernel_row in product(range(y.shape[1]), range(y.shape[2]), range(3)):
        source_row, left = row * stride[0] + kernel_row - 1, column * stride[1] - 1
        first, end = max(0, left), min(x.shape[2], left + 3)
        if 0 <= source_row < x.shape[1]:
            taps = weight[:, kernel_row, first - left : end - left]
            yield x[:, source_row, first:end].flatten(1), taps.flatten(1), y[:, row, column]


def by_winograd(x: Tensor, weight: Tensor) -> Tensor:
    """Stride 1 on 8×8 maps, by Winograd's F(4×4, 3×3): a quarter of the multiplications."""
    of_inputs, of_taps, to_outputs = _transforms()
    count, inputs, outputs = len(x), x.shape[1], len(weight)
    cells = x.movedim(1, -1).flatten(1, 2)
    tiles = torch.bmm(of_inputs.expand(count, -1, -1), cells).view(-1, _SPAN**2, inputs)
    taps = (of_taps @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)
    products = _AtEachPoint.apply(tiles, taps).view(count, -1, outputs)
    y = torch.bmm(to_outputs.expand(count, -1, -1), products)
    return y.view(count, *x.shape[2:], outputs).movedim(-1, 1)


class _AtEachPoint(torch.autograd.Function):
    """einsum("tpi,pio->tpo"), without the two large copies that reorder its result and gradient."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, taps)
        return _at_each_point(tiles, taps)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, Tensor]:
        (tiles, taps), (gradient,) = ctx.saved_tensors, upstream
        return _at_each_point(gradient, taps.mT), tiles.permute(1, 2, 0) @ gradient.transpose(0, 1)


def _at_each_point(tiles: Tensor, taps: Tensor) -> Tensor:
    result = tiles.new_empty(*tiles.shape[:2], taps.shape[2])
    torch.bmm(tiles.transpose(0, 1), taps, out=result.transpose(0, 1))
    return result


@cache
def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Of a whole map, of a kernel, and back to a map: Toom–Cook multiplication, transposed."""
    powers = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(_SPAN)

    def values(terms: int) -> Tensor:
        # The last point is infinity, where a polynomial's value is its leading term.
        return torch.cat([powers[:, :terms], torch.eye(terms, dtype=powers.dtype)[-1:]])

    def in_two_dimensions(by_tile: Tensor) -> Tensor:
        both = torch.einsum("apx,bqy->abpqxy", by_tile, by_tile)
        return both.flatten(0, 3).flatten(1).float()

    cells = torch.eye(WINOGRAD_SIDE, dtype=powers.dtype)
    windows = F.pad(cells, (0, 0, 1, 1)).unfold(0, _SPAN, _TILE).mT
    return (
        in_two_dimensions(values(_SPAN).inverse().T @ windows),
        in_two_dimensions(values(3)[None]),
        in_two_dimensions(values(_TILE) @ cells.unflatten(0, (-1, _TILE))).T,
    )
