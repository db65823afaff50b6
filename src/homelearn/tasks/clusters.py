"""The kinds in the data: k-means on the leading directions, with a count by the silhouette."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.tasks.index import nearest
from homelearn.tasks.unit_rows import UnitRows, principal_axes, sample_of

COMPONENTS = 64
MOST_FITTED = 20_000
MOST_JUDGED = 3000
COUNTS = (*range(2, 13), 14, 16, 20, 25, 32, 40, 50, 64, 80, 100)
# The silhouette alone goes on rising as classes fall into poses. More clusters must earn more.
PARSIMONY = 1 / 3
_SMOOTHING = (1, 2, 3, 2, 1)
_FEWEST_A_CLUSTER = 5


def find_clusters(rows: UnitRows, count: int | None) -> tuple[Tensor, Tensor]:
    """Each row's cluster, with the largest as 0, and its cosine with that cluster's centre."""
    sample = rows[sample_of(len(rows), max(MOST_FITTED, 2 * (count or 0)))]
    axes = principal_axes(sample, max(COMPONENTS, min(count or 0, 256)))
    sample = F.normalize(sample @ axes)
    count = count or _best_count(sample[sample_of(len(sample), MOST_JUDGED)])
    restarts = max(1, min(10, 2_000_000 // (count * len(sample))))
    centres = F.normalize(k_means(sample, count, restarts)[0])
    parts = (nearest(F.normalize(rows[block] @ axes), centres, 1) for block in rows.blocks())
    typicality, clusters = (column[:, 0] for column in rows.joined(parts))
    rank_by_size = clusters.bincount().argsort(descending=True, stable=True).argsort()
    return rank_by_size[clusters], typicality


def cluster_members(clusters: Tensor, typicality: Tensor) -> list[list[int]]:
    """The indices in each cluster that has any, the most typical first."""
    order = typicality.argsort(descending=True, stable=True)
    order = order[clusters[order].argsort(stable=True)]
    return [part.tolist() for part in order.split(clusters.bincount().tolist()) if len(part)]


def k_means(
    rows: Tensor, count: int, restarts: int = 1, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The centres, and each row's."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    start = "k-means++" if count <= 1000 else "random"
    model = KMeans(count, init=start, n_init=restarts, max_iter=50, random_state=0)
    # It warns of fewer distinct rows than clusters. The empty ones are simply unused.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows.numpy(), sample_weight=None if weights is None else weights.numpy())
    return torch.from_numpy(model.cluster_centers_), torch.from_numpy(model.labels_).long()


def silhouette(distances: Tensor, clusters: Tensor) -> float:
    """Rousseeuw's, from (N, N) distances. benchmarks/silhouette.py times scikit-learn's."""
    is_member = F.one_hot(clusters).bool()
    sizes = is_member.sum(0)
    sums = distances @ is_member.float()
    within = sums[is_member] / (sizes[clusters] - 1)
    between = (sums / sizes).masked_fill(is_member | (sizes == 0), torch.inf).amin(1)
    return float(((between - within) / between.maximum(within)).nan_to_num(0).mean())


def _best_count(rows: Tensor) -> int:
    distances = torch.cdist(rows, rows).fill_diagonal_(0)

    def merit(count: int) -> float:
        _, clusters = k_means(rows, count, restarts=3 if count <= 16 else 1)
        return float(silhouette(distances, clusters) / count**PARSIMONY)

    counts = [count for count in COUNTS if count <= max(2, len(rows) // _FEWEST_A_CLUSTER)]
    if len(rows) < 2:
        return 1
    merits = np.array([merit(count) for count in counts])
    # Counts far apart are often nearly level, and a seed's luck at one of them must not decide.
    smooth = np.convolve(np.pad(merits, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    start = max(0, int(smooth.argmax()) - 1)
    return counts[start + int(merits[start : smooth.argmax() + 2].argmax())]
