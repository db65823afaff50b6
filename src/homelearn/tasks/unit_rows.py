"""Any encoder's rows as centred unit vectors, a block at a time, so that they may lie on disk."""

import copy
import mmap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.seeds import generator
from homelearn.errors import HomelearnError

Features = Tensor | NDArray[np.float32]
Indices = NDArray[np.int64]

_ROWS_A_BLOCK = 4096
_MOST_MAPPED_BYTES = 2**29


class UnitRows:
    def __init__(self, rows: Features, centre: Tensor | None = None) -> None:
        self.rows = rows.numpy() if isinstance(rows, Tensor) else rows
        self._places: Indices | None = None
        if centre is None:
            centre = F.normalize(self.raw(sample_of(len(rows), _ROWS_A_BLOCK))).mean(0)
        self.centre = centre

    def __len__(self) -> int:
        return len(self.rows if self._places is None else self._places)

    def __getitem__(self, places: Any) -> Tensor:
        return directions(self.raw(places), self.centre)

    def raw(self, places: Any) -> Tensor:
        """It may share the rows' memory."""
        places = places if self._places is None else self._places[places]
        rows = torch.from_numpy(np.require(_taken(self.rows, places), np.float32, ["C", "W", "E"]))
        if not rows.sum().isfinite() and not rows.isfinite().all():
            raise HomelearnError("The embeddings hold NaN or infinity.")
        return rows

    def subset(self, places: Indices) -> Self:
        """Without copying the rows."""
        fewer = copy.copy(self)
        fewer._places = places if self._places is None else self._places[places]
        return fewer

    def blocks(self, size: int = _ROWS_A_BLOCK) -> Iterator[slice]:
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


def _taken(rows: NDArray[Any], places: Any) -> NDArray[Any]:
    """The pages of a mapped file count as this process's memory until they are given back.

    The system maps far more than the row that is asked for, so a few scattered rows can map all.
    """
    base: Any = rows
    while isinstance(base, np.ndarray):
        base = base.base
    is_mapped = isinstance(base, mmap.mmap) and not rows.flags.writeable
    if not (is_mapped and rows.nbytes > _MOST_MAPPED_BYTES and hasattr(mmap, "MADV_DONTNEED")):
        return np.asarray(rows[places])
    places = np.arange(*places.indices(len(rows))) if isinstance(places, slice) else places
    places = np.asarray(places) % len(rows)
    taken = np.empty((*places.shape, rows.shape[1]), rows.dtype)
    regions = places * rows[0].nbytes // _MOST_MAPPED_BYTES
    for region in np.unique(regions):
        taken[regions == region] = rows[places[regions == region]]
        base.madvise(mmap.MADV_DONTNEED)
    return taken


def directions(rows: Tensor, centre: Tensor) -> Tensor:
    return F.normalize(F.normalize(rows, dim=-1) - centre, dim=-1, eps=1e-4)


def sample_of(count: int, most: int) -> Indices:
    """Rising places, drawn with a fixed seed."""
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
    """The place of the first of each."""
    return np.sort(np.unique(row_ids(rows), return_index=True)[1])


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """(D, up to count), of a sample."""
    rows = rows[sample_of(len(rows), _ROWS_A_BLOCK)]
    rows = rows - rows.mean(0)
    if len(rows) < rows.shape[1]:
        axes: Tensor = torch.linalg.svd(rows, full_matrices=False).Vh[:count].T
    else:
        axes = torch.linalg.eigh(linear(rows.T, rows.T))[1].flip(1)[:, :count]
    return axes.contiguous()
