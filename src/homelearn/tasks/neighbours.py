"""How images lie among each other: neighbours, duplicates, outliers and a map."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

QUERIES, NEIGHBOURS, SHOWN = 6, 5, 6
MOST_MAPPED = 1000
# A duplicate is this many times nearer to its twin than a typical image to its neighbour.
DUPLICATE_NEARNESS = 10
_FEWEST_FOR_TSNE = 100
_SIMILARITIES_AT_ONCE = 2**25


@dataclass(frozen=True)
class Neighbourhoods:
    neighbours: list[list[int]]
    duplicates: list[list[int]]
    duplicate_count: int
    outliers: list[int]


def neighbourhoods(features: Tensor) -> Neighbourhoods:
    unit = F.normalize(features - features.mean(0))
    similarity = (unit @ unit.T).fill_diagonal_(-2)
    closest, nearest = similarity.topk(min(NEIGHBOURS, len(unit) - 1))
    distance = 1 - closest[:, 0]
    limit = max(1e-5, float(distance.median()) / DUPLICATE_NEARNESS)
    twins = [i for i in distance.argsort().tolist() if distance[i] < limit]
    pairs = list(dict.fromkeys(tuple(sorted((i, int(nearest[i, 0])))) for i in twins))
    return Neighbourhoods(
        [[i, *nearest[i].tolist()] for i in range(min(QUERIES, len(unit)))],
        [list(pair) for pair in pairs[:SHOWN]],
        len(pairs),
        closest.mean(1).argsort()[:SHOWN].tolist(),
    )


def nearest_neighbours(features: Tensor, count: int) -> Tensor:
    """(N, count) indices of the other rows, by cosine, the nearest first."""
    unit, found = F.normalize(features.float()), []
    for rows in torch.arange(len(unit)).split(max(1, _SIMILARITIES_AT_ONCE // len(unit))):
        similarity = (unit[rows] @ unit.T).scatter_(1, rows[:, None], -2)
        found.append(similarity.topk(min(count, len(unit) - 1)).indices)
    return torch.cat(found)


def clustering_coefficient(features: Tensor, count: int = 10) -> float:
    """The share of an image's neighbours' neighbours that are its own neighbours too."""
    nearest = nearest_neighbours(features, count)
    return float((nearest[nearest][..., None] == nearest[:, None, None]).any(3).float().mean())


def map_points(features: Tensor) -> list[list[float]]:
    """Places in the unit square for the first images: by t-SNE, or by PCA when they are few."""
    centred = features[:MOST_MAPPED] - features[:MOST_MAPPED].mean(0)
    left, singular, _ = torch.linalg.svd(F.normalize(centred), full_matrices=False)
    points = F.pad(left * singular, (0, 1))[:, :50].numpy()
    if len(points) >= _FEWEST_FOR_TSNE and singular[0] > 1e-3:
        from sklearn.manifold import TSNE

        points = TSNE(max_iter=400, angle=0.8, random_state=0).fit_transform(points)
    points = points[:, :2].astype(np.float64)
    places: list[list[float]] = (
        ((points - points.min(0)) / (np.ptp(points, axis=0) + 1e-12)).round(3).tolist()
    )
    return places
