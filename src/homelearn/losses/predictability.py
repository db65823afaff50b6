"""Predictability minimization as a loss for views of images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from homelearn.losses.base import Loss, invariance, mean_of, positive
from homelearn.moments.inputs import check_order, standardise


class PredictabilityLoss(Loss):
    """invariance − weight·(the mean squared error of predicting features from other features).

    By default, half of the standardised features are predicted from the other half by ridge
    regression in closed form, in O(N·D² + D³). The halves follow `order=`, a permutation of the
    features, or are drawn from torch's generator. With `predictor=`, that function of the
    standardised view predicts every feature; the caller trains it, and keeps each feature from
    its own prediction.
    """

    def __init__(
        self, weight: float = 1.0, ridge: float = 0.1, gather_distributed: bool = False
    ) -> None:
        super().__init__(gather_distributed)
        self.weight = positive("weight", weight)
        self.ridge = positive("ridge", ridge)

    def _compute(
        self,
        views: Sequence[Tensor],
        order: Tensor | None = None,
        predictor: Callable[[Tensor], Tensor] | None = None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        features = views[0].shape[1]
        check_order(2, features)
        views = [standardise(z) for z in views]
        if predictor is not None:
            error = mean_of([(predictor(z) - z).square().mean() for z in views])
        else:
            if order is None:
                order = torch.randperm(features, device=views[0].device)
            error = mean_of([self._ridge_error(z[:, order]) for z in views])
        parts = {"invariance": invariance(views), "prediction_error": error}
        return parts["invariance"] - self.weight * error, parts

    def _ridge_error(self, z: Tensor) -> Tensor:
        seen, hidden = z.tensor_split(2, dim=1)
        with torch.no_grad():
            covariance = seen.T @ seen / len(z)
            covariance.diagonal().add_(self.ridge)
            coefficients = torch.linalg.solve_ex(covariance, seen.T @ hidden / len(z)).result
        error: Tensor = (seen @ coefficients - hidden).square().mean()
        return error
