"""How images lie among each other: their neighbours, and a map."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.tasks.index import nearest_others
from homelearn.tasks.unit_rows import principal_axes

_FEWEST_FOR_TSNE = 100


def nearest_neighbours(features: Tensor, count: int) -> Tensor:
    """(N, count) indices of the other rows, by cosine, the nearest first."""
    return nearest_others(F.normalize(features.float()), count).indices


def clustering_coefficient(features: Tensor, count: int = 10) -> float:
    """The share of an image's neighbours' neighbours that are its own neighbours too."""
    nearest = nearest_neighbours(features, count)
    return float((nearest[nearest][..., None] == nearest[:, None, None]).any(3).float().mean())


def map_points(units: Tensor) -> list[list[float]]:
    """Points in the unit square for unit rows: by t-SNE, or by PCA when they are few."""
    points = F.pad(units @ principal_axes(units, 32), (0, 1)).numpy()
    if len(points) >= _FEWEST_FOR_TSNE and points[:, 0].std() > 1e-3:
        from sklearn.manifold import TSNE

        # The first 250 steps only gather the points. Clusters move apart in the rest.
        tsne = TSNE(perplexity=20, max_iter=600, angle=0.8, random_state=0)
        points = tsne.fit_transform(F.normalize(torch.from_numpy(points)).numpy())
    points = points[:, :2].astype(np.float64)
    scaled = (points - points.min(0)) / (np.ptp(points, axis=0) + 1e-12)
    return [list(point) for point in scaled.round(3).tolist()]
