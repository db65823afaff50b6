"""Means over all pairs of samples, in tiles of rows, so that memory does not grow as N²."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# How many numbers one tile may keep for its backward pass: 256 MiB in float32.
TILE_ELEMENTS = 2**26

Kernel = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]
"""Maps some rows of each factor, and all rows of each, to values of shape (..., rows, N)."""


def pair_count(samples: int, unbiased: bool) -> int:
    """Of ordered pairs (n, m); of those with n ≠ m if `unbiased`."""
    return samples * (samples - 1) if unbiased else samples * samples


def pair_mean(
    kernel: Kernel, factors: Sequence[Tensor], *, unbiased: bool, depth: int, log: bool = False
) -> Tensor:
    """The mean of `kernel` over pairs (n, m); over n ≠ m if `unbiased`.

    `depth` is about how many numbers the kernel keeps for each pair. With `log`, the kernel's
    values and the result are logarithms.
    """
    count = len(factors[0])
    tile_rows = max(1, TILE_ELEMENTS // (depth * count))
    share = 1 / pair_count(count, unbiased)

    def tile(start: int, *columns: Tensor) -> Tensor:
        stop = start + tile_rows
        values = kernel([column[start:stop] for column in columns], columns)
        if unbiased:
            # The diagonal dwarfs the rest, so subtracting it afterwards would leave no digits.
            index = torch.arange(count, device=values.device)
            diagonal = index[start:stop, None] == index
            values = values.masked_fill(diagonal, -torch.inf if log else 0)
        if log:
            return values.logsumexp((-2, -1))
        return (values * share).sum((-2, -1))

    if tile_rows >= count:
        tiles = tile(0, *factors)[None]
    else:
        tiles = torch.stack(
            [
                checkpoint(tile, start, *factors, use_reentrant=False, preserve_rng_state=False)
                for start in range(0, count, tile_rows)
            ]
        )
    if log:
        return tiles.logsumexp(0) + tiles.new_full((), share).log()
    return tiles.sum(0)


def grams(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> list[Tensor]:
    """A (rows, N) tile of each factor's Gram matrix."""
    return [left @ right.T for left, right in zip(rows, columns, strict=True)]


def powers(z: Tensor, highest: int) -> list[Tensor]:
    """Z, Z², ... elementwise."""
    result = [z]
    while len(result) < highest:
        result.append(result[-1] * z)
    return result
