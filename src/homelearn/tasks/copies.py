"""Copies: one picture at another size, quality, crop, turn or exposure, or in the next frame.

Similar rows only propose pairs. A pair counts if its thumbnails, laid over each other, agree far
better than either does with other similar images. So images that merely share a class do not.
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

CANDIDATES = 8
REVERSE_CANDIDATES = 12
REFINED = 3
# The last few of this many neighbours stand for the images that are alike, and no copies.
RIVAL_RANK = 24
RIVALS = 4
LEAST_ROUGH_CORRELATION = 0.72
# Differences in detail count under the first figure, or under the second times the square of the
# rival's. So the bar is high where images of a class share even their detail, as radar frames do.
SURE_DETAIL = 0.02
DETAIL_FACTOR = 0.33
# Smooth images have no detail. Their plain difference must be under a share of the rival's.
SURE_PLAIN = 0.0005
MOST_PLAIN = 0.004
PLAIN_SHARE = 0.04
# Without pixels: a share of the distance to the rival, or of the usual such distance.
OWN_SHARE = 0.2
USUAL_SHARE = 0.02
_IMAGES_AT_ONCE = 256


def find_copies(features: Features | None, fingerprints: NDArray[np.void] | None) -> Indices:
    """For each image, the place of the first one of its group of copies."""
    given = features if fingerprints is None else fingerprints
    assert given is not None
    keys = _row_keys(UnitRows(given)) if fingerprints is None else fingerprints["digest"]  # type: ignore[arg-type]
    _, firsts, alike = np.unique(keys, return_index=True, return_inverse=True)
    edges = [np.stack([np.arange(len(keys)), firsts[alike]])]
    distinct = np.sort(firsts)
    if len(distinct) > 1:
        rows = None if features is None else UnitRows(features).subset(distinct)
        if fingerprints is not None:
            edges.append(distinct[_by_pixels(rows, fingerprints["thumbnail"][distinct])])
        elif rows:
            edges.append(distinct[_by_embeddings(rows)])
    return _components(np.concatenate(edges, 1), len(keys))


def merged_groups(copies: Indices, groups: Sequence[str | None]) -> Indices:
    """The same, where images of one named group also go together."""
    firsts: dict[str | None, int] = {}
    own = [place if g is None else firsts.setdefault(g, place) for place, g in enumerate(groups)]
    places = np.arange(len(copies))
    return _components(np.concatenate([[places, copies], [places, own]], 1), len(copies))


def members(copies: Indices) -> list[list[int]]:
    """The groups of two or more, the largest first."""
    groups: dict[int, list[int]] = {}
    for place in np.flatnonzero(np.bincount(copies)[copies] > 1).tolist():
        groups.setdefault(int(copies[place]), []).append(place)
    return sorted(groups.values(), key=len, reverse=True)


def _components(edges: Indices, count: int) -> Indices:
    graph = coo_array((np.ones(edges.shape[1], bool), edges), (count, count))
    component = connected_components(graph, directed=False)[1]
    places: Indices = np.unique(component, return_index=True)[1][component]
    return places


def _row_keys(rows: UnitRows) -> Indices:
    """Equal for equal rows: the bits of their numbers, weighted at random, modulo 2⁶⁴."""
    weights = np.random.default_rng(0).integers(2**62, size=len(rows.centre)) * 2 + 1
    bits = (rows.raw(block).numpy().view(np.int32) for block in rows.blocks())
    return np.concatenate([each @ weights for each in bits])


def _by_embeddings(rows: UnitRows) -> Indices:
    similarities, places = neighbour_graph(rows, min(2 * CANDIDATES, max(1, len(rows) // 4)))
    distances = 1 - similarities
    # Among thousands of copies the rivals are copies too, so a sparse sample gives the usual.
    sample = rows[sample_of(len(rows), 512)]
    usual = (1 - nearest_others(sample, 1 + len(sample) // 50)[0][:, -1]).quantile(0.9)
    rivals = torch.minimum(distances[:, -1:], distances[:, -1][places]).clamp(max=usual)
    is_copy = distances < (OWN_SHARE * rivals).clamp(min=USUAL_SHARE * usual)
    first, order = is_copy.nonzero().T
    return torch.stack([first, places[first, order]]).numpy()


def _by_pixels(rows: UnitRows | None, thumbnails: NDArray[np.uint8]) -> Indices:
    pictures = torch.from_numpy(thumbnails)
    outlines = torch.cat([alignment.outlines(_grey(part)) for part in pictures.split(4096)])
    rank = max(1, min(RIVAL_RANK, len(pictures) - 1))
    graphs = [neighbour_graph(own, rank)[1] for own in (UnitRows(outlines), rows) if own]
    forward = torch.cat([graph[:, :CANDIDATES] for graph in graphs], 1)
    candidates = torch.cat([forward, _reversed(graphs[-1])], 1).sort(1).values
    rivals = torch.cat([graph[:, -min(RIVALS, 1 + rank // 6) :] for graph in graphs], 1)

    edges = []
    chunks = torch.arange(len(pictures)).split(_IMAGES_AT_ONCE)
    for chunk in track(chunks, "Comparing pixels", len(chunks)):
        own = candidates[chunk]
        rough, maps = alignment.rough_alignments(_grey(pictures[chunk]), _grey(pictures[own]))
        is_idle = (own == chunk[:, None]) | (own.diff(dim=1, prepend=own[:, :1] - 1) == 0)
        rough, best = rough.masked_fill(is_idle, -1).topk(min(REFINED, own.shape[1]))
        row, order = (rough > LEAST_ROUGH_CORRELATION).nonzero().T
        first = chunk[row]
        second = own[row, best[row, order]]
        differences = _differences(pictures[first], pictures[second], maps[row, best[row, order]])

        detail, plain = differences.T
        usual = torch.full_like(differences, 0.8)
        is_doubtful = (detail > SURE_DETAIL) & ((detail < DETAIL_FACTOR) | (plain < MOST_PLAIN))
        # Among very few images, the rival may be the copy itself.
        if is_doubtful.any() and len(pictures) > 2 * REFINED:
            images, back = first[is_doubtful].unique(return_inverse=True)
            usual[is_doubtful] = _rivals_differences(pictures[images], pictures[rivals[images]])[
                back
            ]
        is_copy = detail <= (DETAIL_FACTOR * usual[:, 0] ** 2).clamp(SURE_DETAIL, DETAIL_FACTOR)
        is_copy |= plain < (PLAIN_SHARE * usual[:, 1]).clamp(SURE_PLAIN, MOST_PLAIN)
        edges.append(torch.stack([first, second])[:, is_copy])
    return torch.cat(edges, 1).numpy()


def _reversed(places: Tensor) -> Tensor:
    """Some of the images that list each one. A crop lists its original, but not always back."""
    targets, order = places.T.flatten().sort(stable=True)
    rank = torch.arange(len(targets)) - torch.searchsorted(targets, targets)
    found = torch.arange(len(places))[:, None].repeat(1, REVERSE_CANDIDATES)
    is_kept = rank < REVERSE_CANDIDATES
    found[targets[is_kept], rank[is_kept]] = order[is_kept] % len(places)
    return found


def _rivals_differences(images: Tensor, rivals: Tensor) -> Tensor:
    maps = alignment.rough_alignments(_grey(images), _grey(rivals))[1].flatten(0, 1)
    repeated = images.repeat_interleave(rivals.shape[1], 0)
    return _differences(repeated, rivals.flatten(0, 1), maps).view(len(images), -1, 2).amin(1)


def _differences(images: Tensor, others: Tensor, maps: Tensor) -> Tensor:
    """(N, 2): in detail, and plain."""
    if not len(images):
        return torch.ones(0, 2)
    laid = alignment.warped(images / 255, alignment.refined(_grey(images), _grey(others), maps))
    plain = alignment.difference(laid, others / 255)
    detail = alignment.detail_difference(laid.mean(1), _grey(others))
    # Detail is compared in grey, and one shape in two colours is no copy.
    return torch.stack([detail.where(plain < 0.25, 1), plain], 1).nan_to_num(1)


def _grey(pictures: Tensor) -> Tensor:
    return pictures.sum(-3, dtype=torch.float32) / 765
