"""Any encoder's rows as centred unit vectors, a block at a time, so that they may lie on disk."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.seeds import generator
from homelearn.core.text import counted
from homelearn.data.array_files import take_rows
from homelearn.errors import HomelearnError

Features = Tensor | NDArray[np.float32]
Indices = NDArray[np.int64]

ROWS_A_BLOCK = 4096
FEWEST_FEATURES = 4
_ENOUGH_FEATURES = 16
_ROWS_JUDGED = 1000
# Far apart is this many times as far as the nearest row, and this share of the mean distance.
_FAR_FACTOR = 5
_FAR_SHARE = 0.25
_MOST_MISTAKEN_SHARE = 0.1


class UnitRows:
    def __init__(self, rows: Features, centre: Tensor | None = None) -> None:
        self.rows = rows.numpy() if isinstance(rows, Tensor) else rows
        self._subset: Indices | None = None
        if centre is None:
            centre = F.normalize(self.raw(sample_of(len(rows), ROWS_A_BLOCK))).mean(0)
        self.centre = centre

    def __len__(self) -> int:
        return len(self.rows if self._subset is None else self._subset)

    def __getitem__(self, indices: Any) -> Tensor:
        return directions(self.raw(indices), self.centre)

    def raw(self, indices: Any) -> Tensor:
        """It may share the rows' memory."""
        taken = take_rows(self.rows, indices if self._subset is None else self._subset[indices])
        rows = torch.from_numpy(np.require(taken, np.float32, ["C", "W", "E"]))
        if not rows.sum().isfinite() and not rows.isfinite().all():
            raise HomelearnError("The embeddings hold NaN or infinity.")
        return rows

    def subset(self, indices: Indices) -> Self:
        """Without copying the rows."""
        fewer = copy.copy(self)
        fewer._subset = indices if self._subset is None else self._subset[indices]
        return fewer

    def blocks(self, size: int = ROWS_A_BLOCK) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, len(self), size))

    def joined(self, results: Iterable[Sequence[Tensor]]) -> list[Tensor]:
        """From some tensors for each block in turn, those for all the rows.

        None is kept. Small tensors that outlive the large ones around them fragment the heap.
        """
        wholes: list[Tensor] = []
        for parts, block in zip(results, self.blocks(), strict=True):
            wholes = wholes or [part.new_empty(len(self), *part.shape[1:]) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[block] = part
        return wholes


def directions(rows: Tensor, centre: Tensor) -> Tensor:
    return F.normalize(F.normalize(rows, dim=-1) - centre, dim=-1, eps=1e-4)


def check_directions_suffice(rows: NDArray[Any], name: str) -> None:
    """Among few features, as on a 2-D map, rows that lie far apart can share a direction."""
    width = rows.shape[1]
    if width < FEWEST_FEATURES or (width < _ENOUGH_FEATURES and _are_mistaken(UnitRows(rows))):
        raise HomelearnError(
            f"{name} has only {counted(width, 'feature')}. Rows are compared by their direction, "
            "which says too little of these. Give the embeddings themselves, and not a map of them."
        )


def _are_mistaken(rows: UnitRows) -> bool:
    """Whether for many, the nearest in direction lies far away."""
    sample = rows.raw(sample_of(len(rows), _ROWS_JUDGED)).unique(dim=0)
    distances = torch.cdist(sample.double(), sample.double())
    units = F.normalize(sample)
    by_direction = (units @ units.T).fill_diagonal_(-2).argmax(1, keepdim=True)
    is_far = distances.gather(1, by_direction) > _FAR_SHARE * distances.mean()
    nearest = distances.fill_diagonal_(torch.inf).amin(1, keepdim=True)
    is_mistaken = is_far & (distances.gather(1, by_direction) > _FAR_FACTOR * nearest)
    return bool(is_mistaken.float().mean() > _MOST_MISTAKEN_SHARE)


def sample_of(count: int, most: int) -> Indices:
    """Rising indices, drawn with a fixed seed."""
    if count <= most:
        return np.arange(count)
    return np.sort(generator(0, "rows").choice(count, most, replace=False))


def row_ids(rows: NDArray[Any]) -> NDArray[np.intp]:
    """The same number for equal rows, and only for them."""
    # Adding 0 turns −0.0 into 0.0, whose bytes differ.
    plain = np.ascontiguousarray(rows if rows.dtype == bool else rows + 0.0)
    as_bytes = plain.view(np.dtype((np.void, plain.itemsize * plain.shape[1])))[:, 0]
    return np.unique(as_bytes, return_inverse=True)[1]


def distinct_rows(rows: NDArray[Any]) -> Indices:
    """The index of the first of each."""
    return np.sort(np.unique(row_ids(rows), return_index=True)[1])


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """(D, up to count), of a sample."""
    rows = rows[sample_of(len(rows), ROWS_A_BLOCK)]
    rows = rows - rows.mean(0)
    if len(rows) < rows.shape[1]:
        axes: Tensor = torch.linalg.svd(rows, full_matrices=False).Vh[:count].T
    else:
        axes = torch.linalg.eigh(linear(rows.T, rows.T)).eigenvectors.flip(1)[:, :count]
    return axes.contiguous()
