"""Whitening (views, N, D) features by how views differ, without labels. View 0 is plain."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from homelearn.models.adapter import Whitening

MOST_ROWS = 12_500
USUAL_SHARE = 0.975


@dataclass(frozen=True)
class WhiteningFit:
    whitening: Whitening
    scale: Tensor
    """(D,): it standardises each feature, and gives the centred rows a usual length of 1."""


def fit_whitening(views: Tensor, components: int, ridge: float) -> WhiteningFit:
    """A centre (D,) and a matrix (D, K) that shrink the directions in which views differ.

    Features are standardised and reduced by PCA. The matrix then includes the inverse square root
    of the covariance of views about their image's mean, with `ridge` times its mean variance added.
    """
    stride = math.ceil(len(views) * views.shape[1] / MOST_ROWS)
    sample = views[:, ::stride].to(torch.float32, copy=True)
    rows = sample.view(-1, sample.shape[2])
    centre = sample[0].mean(0)
    spread = floored_spread(rows)
    scale = 1 / (spread * length_of_new((sample[0] - centre) / spread))

    # This standardises `sample` too.
    rows.sub_(rows.mean(0)).div_(spread)
    axes = _principal_axes(rows, components)
    matrix = (axes / spread[:, None]) @ _shrinking(sample @ axes, ridge)
    return WhiteningFit(Whitening(centre, matrix), scale)


def usual_length(rows: Tensor) -> float:
    return max(float(rows.norm(dim=1).quantile(USUAL_SHARE)), 1e-6)


def floored_spread(rows: Tensor) -> Tensor:
    spread = rows.std(0)
    floor = 1e-3 * spread.mean() + 1e-12
    return spread + floor


def length_of_new(rows: Tensor) -> float:
    """The usual one, with a margin: that of few rows is less than new ones will have."""
    return usual_length(rows) * (1 + 3 / len(rows))


def _principal_axes(rows: Tensor, components: int) -> Tensor:
    count = max(1, min(components, rows.shape[1], len(rows) // 2))
    _, _, axes = torch.svd_lowrank(rows, min(count + 16, *rows.shape), niter=2)
    return axes[:, :count]


def _shrinking(views: Tensor, ridge: float) -> Tensor:
    within = (views - views.mean(0)).flatten(0, 1)
    covariance = within.T @ within / len(within)
    variances, directions = torch.linalg.eigh(covariance.double())
    # Views that never differ leave the features as they are.
    floor = ridge * variances.mean() + 1e-4 * views.square().mean() + 1e-12
    shrinking: Tensor = directions * (variances + floor).rsqrt()
    return shrinking.float()
