"""The nearest rows by cosine: exactly, or through an index where that would take too long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.messages import track
from homelearn.tasks.unit_rows import UnitRows, sample_of

MOST_EXACT_MULTIPLICATIONS = 1e12
_SIMILARITIES_AT_ONCE = 2**24
_ROWS_A_LIST_TO_TRAIN = 40
_MOST_CODES = 256
_GRAPH_PROBES = 4
_GRAPH_SURPLUS = 2

Nearest = tuple[Tensor, Tensor]
"""Similarities and places, each (queries, count), the nearest first."""


def nearest(queries: Tensor, rows: Tensor, count: int) -> Nearest:
    """Among unit rows, exactly."""
    parts = queries.split(max(1, _SIMILARITIES_AT_ONCE // len(rows)))
    found = [linear(part, rows).topk(min(count, len(rows))) for part in parts]
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])


def nearest_others(rows: Tensor, count: int) -> Nearest:
    """For each unit row, among the rest."""
    return _without_own(nearest(rows, rows, count + 1), 0)


def neighbour_graph(rows: UnitRows, count: int) -> Nearest:
    """`nearest_others` for any number of rows."""
    if len(rows) ** 2 * len(rows.centre) <= MOST_EXACT_MULTIPLICATIONS:
        return nearest_others(rows[:], count)
    index = Index.build(rows)
    blocks = list(rows.blocks())
    similarities, places = rows.joined(
        _without_own(index.search(rows[b], count + 1, _GRAPH_PROBES, _GRAPH_SURPLUS), b.start)
        for b in track(blocks, "Finding neighbours", len(blocks))
    )
    return similarities, places


@dataclass(frozen=True)
class Index:
    """faiss's inverted lists of 4-bit product codes. What they find is ranked again exactly."""

    rows: UnitRows
    lists: Any

    @classmethod
    def build(cls, rows: UnitRows) -> Self:
        import faiss

        width = _padded(rows[:1]).shape[1]
        count = max(1, int(len(rows) ** 0.5))
        codes = width // max(2, -(-len(rows.centre) // _MOST_CODES))
        lists = faiss.index_factory(width, f"IVF{count},PQ{codes}x4fs")
        lists.train(_padded(rows[sample_of(len(rows), _ROWS_A_LIST_TO_TRAIN * count)]))
        for block in track(blocks := list(rows.blocks(2**15)), "Indexing", len(blocks)):
            lists.add(_padded(rows[block]))
        return cls(rows, lists)

    @classmethod
    def from_bytes(cls, rows: UnitRows, content: NDArray[np.uint8]) -> Self:
        import faiss

        return cls(rows, faiss.deserialize_index(content))

    def to_bytes(self) -> NDArray[np.uint8]:
        import faiss

        content: NDArray[np.uint8] = faiss.serialize_index(self.lists)
        return content

    def search(self, queries: Tensor, count: int, probes: int, surplus: int) -> Nearest:
        """Among `probes` lists, from `surplus` times as many candidates."""
        self.lists.nprobe = probes
        places = torch.from_numpy(self.lists.search(_padded(queries), count * surplus)[1])

        def exact() -> Iterator[Tensor]:
            step = max(1, 2048 // places.shape[1])
            for own, asked in zip(places.split(step), queries.split(step), strict=True):
                yield (self.rows[own.numpy()] @ asked[:, :, None])[..., 0]

        best, order = torch.cat(list(exact())).masked_fill(places < 0, -2).topk(count)
        return best, places.gather(1, order) % len(self.rows)


def _padded(rows: Tensor) -> NDArray[np.float32]:
    """To a whole, even number of codes."""
    features_a_code = max(2, -(-rows.shape[1] // _MOST_CODES))
    return F.pad(rows, (0, -rows.shape[1] % (2 * features_a_code))).numpy()


def _without_own(found: Nearest, first: int) -> Nearest:
    """Among equal rows, a row's own place need not come first."""
    similarities, places = found
    is_own = places == torch.arange(first, first + len(places))[:, None]
    order = is_own.byte().argsort(dim=1, stable=True)[:, :-1]
    return similarities.gather(1, order), places.gather(1, order)
