"""Whitening (views, N, D) features by how views differ, without labels. View 0 is plain."""

import torch
from torch import Tensor

MOST_ROWS = 12_500
USUAL_SHARE = 0.975


def fit_whitening(views: Tensor, components: int, ridge: float) -> tuple[Tensor, Tensor]:
    """A centre (D,) and a matrix (D, K) that shrink the directions in which views differ.

    Features are standardised and reduced by PCA. The matrix then includes the inverse square root
    of the covariance of views about their image's mean, with `ridge` times its mean variance added.
    """
    views = _sample(views)
    centre = views[0].mean(0)
    rows = views.flatten(0, 1)
    spread = _spread(rows)
    rows.sub_(rows.mean(0)).div_(spread)
    count = max(1, min(components, rows.shape[1], len(rows) // 2))
    axes = torch.svd_lowrank(rows, min(count + 16, *rows.shape), niter=2)[2][:, :count]
    reduced = views @ axes
    within = (reduced - reduced.mean(0)).flatten(0, 1)
    variances, directions = torch.linalg.eigh((within.T @ within / len(within)).double())
    # Views that never differ leave the features as they are.
    floor = ridge * variances.mean() + 1e-4 * reduced.square().mean() + 1e-12
    shrinking = (directions * (variances + floor).rsqrt()).float()
    return centre, axes / spread[:, None] @ shrinking


def whitened(features: Tensor, centre: Tensor, matrix: Tensor) -> Tensor:
    return (features.float() - centre) @ matrix


def usual_length(rows: Tensor) -> float:
    return max(float(rows.norm(dim=1).quantile(USUAL_SHARE)), 1e-6)


def fit_scale(views: Tensor, centre: Tensor) -> Tensor:
    """(D,): it standardises each feature, and gives the centred rows a usual length of 1."""
    scale = 1 / _spread((views := _sample(views)).flatten(0, 1))
    # Few images lie closer to their own mean than new ones will.
    return scale / (usual_length((views[0] - centre) * scale) * (1 + 3 / views.shape[1]))


def _sample(views: Tensor) -> Tensor:
    return views[:, :: -(-len(views) * views.shape[1] // MOST_ROWS)].to(torch.float32, copy=True)


def _spread(rows: Tensor) -> Tensor:
    spread = rows.std(0)
    return spread + (1e-3 * spread.mean() + 1e-12)
