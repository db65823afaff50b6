"""The nearest rows by cosine: exactly, or through an index where that would take too long."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.messages import track
from homelearn.tasks.unit_rows import UnitRows, sample_of

MOST_EXACT_MULTIPLICATIONS = 1e12
NO_NEIGHBOUR = -2
"""The similarity that stands where an index found too few rows."""
_SIMILARITIES_AT_ONCE = 2**24
_ROWS_A_LIST_TO_TRAIN = 40
_MOST_CODES = 256
_RANKED_AT_ONCE = 2048


class Nearest(NamedTuple):
    """Each is (queries, count), the nearest first."""

    similarities: Tensor
    indices: Tensor


def nearest(queries: Tensor, rows: Tensor, count: int) -> Nearest:
    """Among unit rows, exactly."""
    parts = queries.split(max(1, _SIMILARITIES_AT_ONCE // len(rows)))
    best = [linear(part, rows).topk(min(count, len(rows))) for part in parts]
    return Nearest(*map(torch.cat, zip(*best, strict=True)))


def nearest_others(rows: Tensor, count: int) -> Nearest:
    """For each unit row, among the rest."""
    return _without_itself(nearest(rows, rows, count + 1), 0)


def neighbour_graph(rows: UnitRows, count: int) -> Nearest:
    """`nearest_others` for any number of rows."""
    if len(rows) ** 2 * len(rows.centre) <= MOST_EXACT_MULTIPLICATIONS:
        return nearest_others(rows[:], count)
    index = Index.build(rows)
    blocks = list(rows.blocks())
    parts = (
        _without_itself(index.search(rows[block], count + 1, probes=4, surplus=2), block.start)
        for block in track(blocks, "Finding neighbours", len(blocks))
    )
    return Nearest(*rows.joined(parts))


@dataclass(frozen=True)
class Index:
    """faiss's inverted lists of 4-bit product codes. What they find is ranked again exactly."""

    rows: UnitRows
    lists: Any

    @classmethod
    def build(cls, rows: UnitRows) -> Self:
        import faiss

        width = _padded(rows[:1]).shape[1]
        list_count = math.isqrt(len(rows))
        codes = width // _features_a_code(len(rows.centre))
        lists = faiss.index_factory(width, f"IVF{list_count},PQ{codes}x4fs")
        lists.train(_padded(rows[sample_of(len(rows), _ROWS_A_LIST_TO_TRAIN * list_count)]))
        blocks = list(rows.blocks(2**15))
        for block in track(blocks, "Indexing", len(blocks)):
            lists.add(_padded(rows[block]))
        return cls(rows, lists)

    def search(self, queries: Tensor, count: int, probes: int, surplus: int) -> Nearest:
        """Among `probes` lists, from `surplus` times as many candidates."""
        self.lists.nprobe = probes
        candidates = torch.from_numpy(self.lists.search(_padded(queries), count * surplus)[1])
        step = max(1, _RANKED_AT_ONCE // candidates.shape[1])
        parts = zip(candidates.split(step), queries.split(step), strict=True)
        exact = torch.cat([self.rows[some.numpy()] @ asked[:, :, None] for some, asked in parts])
        best, order = exact[..., 0].masked_fill(candidates < 0, NO_NEIGHBOUR).topk(count)
        return Nearest(best, candidates.gather(1, order) % len(self.rows))


def _features_a_code(width: int) -> int:
    return max(2, math.ceil(width / _MOST_CODES))


def _padded(rows: Tensor) -> NDArray[np.float32]:
    """To a whole, even number of codes."""
    width = rows.shape[1]
    return F.pad(rows, (0, -width % (2 * _features_a_code(width)))).numpy()


def _without_itself(graph: Nearest, first: int) -> Nearest:
    """Among equal rows, a row's own index need not come first."""
    is_itself = graph.indices == torch.arange(first, first + len(graph.indices))[:, None]
    order = is_itself.byte().argsort(dim=1, stable=True)[:, :-1]
    return Nearest(graph.similarities.gather(1, order), graph.indices.gather(1, order))
