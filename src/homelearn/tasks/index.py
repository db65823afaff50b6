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
from homelearn.tasks.unit_rows import ROWS_A_BLOCK, UnitRows, sample_of

MOST_EXACT_ROWS = 12_000
GRAPH_PROBES = 6
_LLOYD_STEPS = 4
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
    return _without_itself(nearest(rows, rows, count + 1))


def neighbour_graph(rows: UnitRows, count: int) -> Nearest:
    """`nearest_others` for any number of rows. Of many, each is sought in a few inverted lists."""
    if len(rows) <= MOST_EXACT_ROWS:
        return nearest_others(rows[:], count)
    centres = _list_centres(rows)
    nearest_lists = ([nearest(rows[b], centres, GRAPH_PROBES).indices] for b in rows.blocks())
    (probed,) = rows.joined(nearest_lists)
    members = _rows_by_list(probed[:, :1], len(centres))
    askers = _rows_by_list(probed, len(centres))
    similarities = torch.full((len(rows), count + 1), float(NO_NEIGHBOUR))
    indices = torch.arange(len(rows))[:, None].repeat(1, count + 1)
    for own, asking in track(zip(members, askers, strict=True), "Finding neighbours", len(centres)):
        if not len(own):
            continue
        units = rows[own.numpy()]
        for some in asking.split(ROWS_A_BLOCK):
            found = nearest(rows[some.numpy()], units, count + 1)
            best, order = torch.cat([similarities[some], found.similarities], 1).topk(count + 1)
            similarities[some] = best
            indices[some] = torch.cat([indices[some], own[found.indices]], 1).gather(1, order)
    graph = _without_itself(Nearest(similarities, indices))
    # Where the lists hold too few, an image must not come out as its own neighbour.
    is_gap = graph.similarities == NO_NEIGHBOUR
    return Nearest(graph.similarities, (graph.indices + is_gap) % len(rows))


def _list_centres(rows: UnitRows) -> Tensor:
    """By a few steps of spherical k-means on a sample."""
    count = math.isqrt(len(rows))
    sample = rows[sample_of(len(rows), _ROWS_A_LIST_TO_TRAIN * count)]
    centres = sample[sample_of(len(sample), count)]
    for _ in range(_LLOYD_STEPS):
        homes = nearest(sample, centres, 1).indices[:, 0]
        centres = F.normalize(centres.index_add(0, homes, sample))
    return centres


def _rows_by_list(lists: Tensor, count: int) -> tuple[Tensor, ...]:
    """From (rows, some) lists, the rising rows that name each."""
    rows = lists.flatten().argsort(stable=True) // lists.shape[1]
    return torch.split(rows, lists.flatten().bincount(minlength=count).tolist())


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


def _without_itself(graph: Nearest) -> Nearest:
    """Among equal rows, a row's own index need not come first."""
    is_itself = graph.indices == torch.arange(len(graph.indices))[:, None]
    order = is_itself.byte().argsort(dim=1, stable=True)[:, :-1]
    return Nearest(graph.similarities.gather(1, order), graph.indices.gather(1, order))
