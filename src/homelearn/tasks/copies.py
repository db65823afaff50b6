"""Copies: one picture at another size, quality, crop, turn or exposure, or in the next frame.

Similar rows only propose pairs. A pair counts if its thumbnails, laid over each other, agree far
better than either does with its hard negatives, which merely share its class: Lowe's ratio test.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from homelearn.core.messages import track
from homelearn.tasks import alignment
from homelearn.tasks.index import nearest_others, neighbour_graph
from homelearn.tasks.unit_rows import Features, Indices, UnitRows, sample_of

# Aligning is the slow part, so of each graph's candidates only the roughly best are refined.
CANDIDATES = 8
REFINED = 3
LEAST_ROUGH_CORRELATION = 0.72
# The last few of this many neighbours are alike, and seldom copies.
NEGATIVE_RANK = 24
NEGATIVES = 4
# Of the square of the negatives' difference, so the bar is high where a class shares its detail.
DETAIL_SHARE = 0.33
# Smooth images have no detail, so their plain difference decides. Below the range, it is rounding.
PLAIN_SHARE = 0.04
PLAIN_RANGE = (0.0005, 0.004)
# Detail is compared in grey, and one shape in two colours is no copy.
MOST_PLAIN_FOR_DETAIL = 0.25
# A part differs if its patch does by so much of the variance, and so many times the usual patch.
LEAST_PART_DIFFERENCE = 0.05
PART_FACTOR = 50
# A watermark or a logo lies outside the middle, and on few patches.
MARK_MARGIN = 6
MOST_MARKED_SHARE = 0.12
# Without pixels: a share of the distance to this neighbour, which in a tight class is near too.
# That is kept within two shares of the usual distance.
NEAR_RANK = 4
NEGATIVE_SHARE = 0.2
USUAL_SHARES = (0.02, 0.05)
_UNRELATED_DIFFERENCE = 0.8
_IMAGES_AT_ONCE = 256


def find_copies(features: Features | None, fingerprints: NDArray[np.void] | None) -> Indices:
    """For each image, the index of the first one of its group of copies."""
    rows = None if features is None else UnitRows(features)
    keys = _row_keys(rows) if fingerprints is None else fingerprints["digest"]
    _, firsts, first_of = np.unique(keys, return_index=True, return_inverse=True)
    edges = [np.stack([np.arange(len(keys)), firsts[first_of]])]
    distinct = np.sort(firsts)
    rows = rows and rows.subset(distinct)
    if len(distinct) > 1 and fingerprints is not None:
        edges.append(distinct[_by_pixels(rows, fingerprints["thumbnail"][distinct])])
    elif len(distinct) > 1 and rows:
        edges.append(distinct[_by_embeddings(rows)])
    return _components(np.concatenate(edges, 1), len(keys))


def merged_groups(copies: Indices, groups: Sequence[str | None]) -> Indices:
    """The same, where images of one named group also go together."""
    firsts: dict[str | None, int] = {}
    first_of = [i if name is None else firsts.setdefault(name, i) for i, name in enumerate(groups)]
    indices = np.arange(len(copies))
    edges = np.stack([np.tile(indices, 2), np.concatenate([copies, np.array(first_of, np.int64)])])
    return _components(edges, len(copies))


def members(copies: Indices) -> list[list[int]]:
    """The groups of two or more, the largest first."""
    groups: dict[int, list[int]] = {}
    for index in np.flatnonzero(np.bincount(copies)[copies] > 1).tolist():
        groups.setdefault(int(copies[index]), []).append(index)
    return sorted(groups.values(), key=len, reverse=True)


def _components(edges: Indices, count: int) -> Indices:
    graph = coo_array((np.ones(edges.shape[1], bool), edges), (count, count))
    _, component = connected_components(graph, directed=False)
    firsts: Indices = np.unique(component, return_index=True)[1][component]
    return firsts


def _row_keys(rows: UnitRows | None) -> Indices:
    """Equal for equal rows: the bits of their numbers, weighted at random, modulo 2⁶⁴."""
    assert rows is not None
    weights = np.random.default_rng(0).integers(2**62, size=len(rows.centre)) * 2 + 1
    return np.concatenate([rows.raw(b).numpy().view(np.int32) @ weights for b in rows.blocks()])


def _by_embeddings(rows: UnitRows) -> Indices:
    graph = neighbour_graph(rows, min(2 * CANDIDATES, max(1, len(rows) // 4)))
    distances = 1 - graph.similarities
    # Among thousands of copies the negatives are copies too, so a sparse sample gives the usual.
    sample = rows[sample_of(len(rows), 512)]
    usual = (1 - nearest_others(sample, 1 + len(sample) // 50).similarities[:, -1]).quantile(0.9)
    usual = usual.maximum(distances[:, -1].median())
    near = distances[:, :NEAR_RANK][:, -1:]
    limit = (NEGATIVE_SHARE * near).clamp(*(share * float(usual) for share in USUAL_SHARES))
    first, rank = (distances < limit).nonzero().T
    return torch.stack([first, graph.indices[first, rank]]).numpy()


def _by_pixels(rows: UnitRows | None, thumbnails: NDArray[np.uint8]) -> Indices:
    pictures = torch.from_numpy(thumbnails)
    outlines = torch.cat([alignment.outlines(_grey(part)) for part in pictures.split(4096)])
    rank = max(1, min(NEGATIVE_RANK, len(pictures) - 1))
    graphs = [neighbour_graph(space, rank).indices for space in (UnitRows(outlines), rows) if space]
    candidates = torch.cat([graph[:, :CANDIDATES] for graph in graphs], 1).sort(1).values
    negatives = torch.cat([graph[:, -min(NEGATIVES, 1 + rank // 6) :] for graph in graphs], 1)

    edges = []
    chunks = torch.arange(len(pictures)).split(_IMAGES_AT_ONCE)
    for chunk in track(chunks, "Comparing pixels", len(chunks)):
        others = candidates[chunk]
        rough, maps = alignment.rough_alignments(_grey(pictures[chunk]), _grey(pictures[others]))
        is_repeat = others.diff(dim=1, prepend=others[:, :1] - 1) == 0
        rough, best = rough.masked_fill(is_repeat, -1).topk(min(REFINED, others.shape[1]))
        row, order = (rough > LEAST_ROUGH_CORRELATION).nonzero().T
        first = chunk[row]
        second = others[row, best[row, order]]
        laid = _laid(pictures[first], pictures[second], maps[row, best[row, order]])
        differences = _differences(laid, pictures[second])
        is_copy = _passes_ratio_test(differences, pictures, first, negatives)
        if is_copy.any():
            is_copy[is_copy.clone()] = ~_differ_in_part(laid[is_copy], pictures[second[is_copy]])
        edges.append(torch.stack([first, second])[:, is_copy])
    return torch.cat(edges, 1).numpy()


def _passes_ratio_test(
    differences: Tensor, pictures: Tensor, first: Tensor, negatives: Tensor
) -> Tensor:
    detail, plain = differences.T
    least_plain, most_plain = PLAIN_RANGE
    is_doubtful = (plain >= least_plain) & ((detail < DETAIL_SHARE) | (plain < most_plain))
    of_negatives = torch.full_like(differences, _UNRELATED_DIFFERENCE)
    # Among very few images, the negative may be the copy itself.
    if is_doubtful.any() and len(pictures) > 2 * REFINED:
        doubted, pair_to_image = first[is_doubtful].unique(return_inverse=True)
        others = pictures[negatives[doubted]]
        _, maps = alignment.rough_alignments(_grey(pictures[doubted]), _grey(others))
        repeated = pictures[doubted].repeat_interleave(others.shape[1], 0)
        laid = _laid(repeated, others.flatten(0, 1), maps.flatten(0, 1))
        every = _differences(laid, others.flatten(0, 1))
        of_negatives[is_doubtful] = every.view(len(doubted), -1, 2).amin(1)[pair_to_image]
    by_detail = detail <= DETAIL_SHARE * of_negatives[:, 0].clamp(max=1) ** 2
    by_plain = plain < (PLAIN_SHARE * of_negatives[:, 1]).clamp(*PLAIN_RANGE)
    return torch.logical_or(by_detail, by_plain)


def _differ_in_part(laid: Tensor, others: Tensor) -> Tensor:
    """As signs do with other numbers. What copying changes is spread over the picture."""
    # Tones that were clipped cannot be brought back, so either may be matched to the other.
    verdicts = []
    for pair in ((laid, others / 255), (others / 255, laid)):
        patches = alignment.patch_differences(*pair)
        usual = patches.flatten(1).median(1).values[:, None, None]
        differs = patches > (PART_FACTOR * usual).clamp(min=LEAST_PART_DIFFERENCE)
        middle = differs[:, MARK_MARGIN:-MARK_MARGIN, MARK_MARGIN:-MARK_MARGIN]
        verdicts.append(middle.any((1, 2)) | (differs.float().mean((1, 2)) > MOST_MARKED_SHARE))
    return torch.logical_and(*verdicts)


def _laid(images: Tensor, others: Tensor, maps: Tensor) -> Tensor:
    """Each image over its other, from 0 to 1."""
    if not len(images):
        return images / 255
    return alignment.warped(images / 255, alignment.refined(_grey(images), _grey(others), maps))


def _differences(laid: Tensor, others: Tensor) -> Tensor:
    """(N, 2): in detail, and plain."""
    if not len(laid):
        return torch.ones(0, 2)
    plain = alignment.difference(laid, others / 255)
    detail = alignment.detail_difference(laid.mean(1), _grey(others))
    return torch.stack([detail.where(plain < MOST_PLAIN_FOR_DETAIL, 1), plain], 1).nan_to_num(1)


def _grey(pictures: Tensor) -> Tensor:
    return pictures.sum(-3, dtype=torch.float32) / 765
