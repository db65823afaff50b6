"""Losses that avoid collapse through correlations alone."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.losses.base import Loss, invariance, mean_of, mean_over_pairs, positive
from homelearn.moments.cross import cross_energy
from homelearn.moments.inputs import check_order, even_blocks, standardise

# Barlow Twins standardises by batch norm, and this is that layer's default.
_BATCH_NORM_EPSILON = 1e-5
# Without it, the root of a dead feature's variance would have an infinite gradient.
_VARIANCE_EPSILON = 1e-4


class BarlowTwinsLoss(Loss):
    """Σ_i (1 − C_ii)² + redundancy·Σ_{i≠j} C_ij², for the cross-correlations C of two views.

    It costs O(N·D·min(N, D)). With `per_feature` it is divided by D, the scale of `HOMELoss`.
    """

    def __init__(
        self, redundancy: float = 5e-3, per_feature: bool = False, gather_distributed: bool = False
    ) -> None:
        super().__init__(gather_distributed)
        self.redundancy = positive("redundancy", redundancy)
        self.per_feature = per_feature

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        features = views[0].shape[1]
        check_order(2, features)
        views = [standardise(z, _BATCH_NORM_EPSILON) for z in views]
        diagonal = invariance(views)
        off_diagonal = mean_over_pairs(views, lambda a, b: cross_energy([a, b], unbiased=False))
        loss = diagonal + self.redundancy * (features - 1) * off_diagonal
        if not self.per_feature:
            loss = features * loss
        return loss, {"invariance": diagonal, "order_2": off_diagonal}


class VICRegLoss(Loss):
    """The views' mean squared distance, a hinge on each feature's spread, and the covariances."""

    def __init__(
        self,
        invariance: float = 25.0,
        variance: float = 25.0,
        covariance: float = 1.0,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed)
        self.weights = {"invariance": invariance, "variance": variance, "covariance": covariance}

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        parts = {
            "invariance": mean_over_pairs(views, F.mse_loss),
            "variance": mean_of([self._variance(z) for z in views]),
            # The paper sums this term over its two views.
            "covariance": 2 * mean_of([self._covariance(z) for z in views]),
        }
        weighted = [self.weights[name] * part for name, part in parts.items()]
        return torch.stack(weighted).sum(), parts

    @staticmethod
    def _variance(z: Tensor) -> Tensor:
        """mean_d max(0, 1 − std_d) of (N, D) `z`, in O(N·D)."""
        std = (z.var(0) + _VARIANCE_EPSILON).sqrt()
        return F.relu(1 - std).mean()

    @staticmethod
    def _covariance(z: Tensor) -> Tensor:
        """Σ_{i≠j} C_ij² / D, for the sample covariance C of (N, D) `z`, in O(N·D·min(N, D))."""
        count, features = z.shape
        check_order(2, features)
        centred = z - z.mean(0)
        energy = cross_energy([centred, centred], unbiased=False)
        return energy * (features - 1) * (count / (count - 1)) ** 2


class WMSELoss(Loss):
    """The squared distance between unit-length views, after whitening slices of the batch.

    Slices are consecutive rows, so the batch should be shuffled. They have at least `slice_size`
    rows where the batch allows, which should be twice D or more.
    """

    RIDGE = 1e-8

    def __init__(self, slice_size: int = 128, gather_distributed: bool = False) -> None:
        super().__init__(gather_distributed)
        if slice_size < 2:
            raise ValueError(f"slice_size must be 2 or more, got {slice_size}.")
        self.slice_size = slice_size

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        white = [self._whiten_slices(z) for z in views]
        distance = mean_over_pairs(white, lambda a, b: 2 - 2 * F.cosine_similarity(a, b).mean())
        return distance, {"invariance": distance}

    def _whiten_slices(self, z: Tensor) -> Tensor:
        return torch.cat([self._whiten(rows) for rows in even_blocks(z, self.slice_size)])

    def _whiten(self, z: Tensor) -> Tensor:
        # QR gives Cholesky whitening without forming the covariance, and with the ridge rows
        # below the data it cannot fail on a singular one.
        count, features = z.shape
        ridge = torch.eye(features, dtype=z.dtype, device=z.device) * self.RIDGE**0.5
        q, r = torch.linalg.qr(torch.cat([(z - z.mean(0)) / (count - 1) ** 0.5, ridge]))
        white: Tensor = q[:count] * r.diagonal().sign()
        return white
