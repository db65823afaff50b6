"""How images lie among each other: their neighbours, and a map."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.tasks.index import nearest, nearest_others
from homelearn.tasks.unit_rows import UnitRows, principal_axes, sample_of

_FEWEST_FOR_TSNE = 100
_MAP_COMPONENTS = 32
MOST_LAID_OUT = 2000
_LANDMARKS = 6
# Similar images can lie far apart on a map, and a point between them would lie near neither.
_MOST_PULL = 0.03


def nearest_neighbours(features: Tensor, count: int) -> Tensor:
    """(N, count) indices of the other rows, by cosine, the nearest first."""
    return nearest_others(F.normalize(features.float()), count).indices


def clustering_coefficient(features: Tensor, count: int = 10) -> float:
    """The share of an image's neighbours' neighbours that are its own neighbours too."""
    nearest = nearest_neighbours(features, count)
    return float((nearest[nearest][..., None] == nearest[:, None, None]).any(3).float().mean())


def map_points(units: Tensor) -> list[list[float]]:
    """Points in the unit square for unit rows: by t-SNE, or by PCA when they are few."""
    points = F.pad(units @ principal_axes(units, _MAP_COMPONENTS), (0, 1)).numpy()
    if len(points) >= _FEWEST_FOR_TSNE and points[:, 0].std() > 1e-3:
        from sklearn.manifold import TSNE

        # The first 250 steps only gather the points. Clusters move apart in the rest.
        tsne = TSNE(perplexity=20, max_iter=600, angle=0.8, random_state=0)
        points = tsne.fit_transform(F.normalize(torch.from_numpy(points)).numpy())
    points = points[:, :2].astype(np.float64)
    scaled = (points - points.min(0)) / (np.ptp(points, axis=0) + 1e-12)
    return [list(point) for point in scaled.round(3).tolist()]


def map_of_all(rows: UnitRows) -> Tensor:
    """(N, 2). A sample is laid out, and each other row goes beside those of it that are nearest."""
    sampled = sample_of(len(rows), MOST_LAID_OUT)
    units = rows[sampled]
    laid_out = torch.tensor(map_points(units))
    if len(sampled) == len(rows):
        return laid_out
    axes = principal_axes(units, _MAP_COMPONENTS)
    landmarks = F.normalize(units @ axes)

    def placed(block: slice) -> tuple[Tensor]:
        similarities, near = nearest(F.normalize(rows[block] @ axes), landmarks, _LANDMARKS)
        home = laid_out[near[:, 0]]
        pulls = laid_out[near] - home[:, None]
        pulls *= (_MOST_PULL / pulls.norm(dim=2, keepdim=True)).clamp(max=1)
        weights = F.normalize(1 / (1.001 - similarities), p=1)
        return (home + (weights[:, :, None] * pulls).sum(1),)

    (points,) = rows.joined(map(placed, rows.blocks()))
    points[sampled] = laid_out
    return points
