"""Predictability minimization on images: views agree, and features escape their predictors."""

import torch
from torch import Tensor, nn

from homelearn.core.devices import send
from homelearn.core.method import Output, Step, Views
from homelearn.losses import PredictabilityLoss
from homelearn.methods.loss_only import LossOnly
from homelearn.methods.options import PMOptions
from homelearn.models.predictors import UnitPredictors
from homelearn.moments.inputs import standardise


class Adversary(nn.Module):
    """Linear predictors, one a feature, that take a few gradient steps after each encoder step."""

    STEPS = 5

    def __init__(self, features: int) -> None:
        super().__init__()
        # The encoder's optimiser leaves parameters without gradients alone.
        self.predictors = UnitPredictors(features).requires_grad_(False)

    def forward(self, z: Tensor) -> Tensor:
        prediction: Tensor = self.predictors(z)
        return prediction

    @torch.no_grad()
    def learn(self, z: Tensor) -> None:
        """Descend ‖Z·W − Z‖²/2N, with W's diagonal masked, for (N, D) `z`, in O(N·D² + D³)."""
        correlation = z.T @ z / len(z)
        # No eigenvalue exceeds this norm, so the steps cannot diverge, even near collapse.
        eigenvalue_bound = (correlation @ correlation).norm().sqrt().clamp(min=1)
        weight = self.predictors.weight[..., 0]
        off_diagonal = self.predictors.others[..., 0]
        for _ in range(self.STEPS):
            gradient = correlation @ weight - correlation
            weight -= off_diagonal * gradient / eigenvalue_bound


class PM(LossOnly):
    def __init__(self, encoder: nn.Module, width: int, options: PMOptions) -> None:
        super().__init__(encoder, width, options, PredictabilityLoss(options.predictability))
        self.adversary = Adversary(self.width) if options.predictor == "learned" else None

    def context(self, views: Views, step: Step) -> dict[str, object]:
        if self.adversary is not None:
            return {"predictor": self.adversary}
        order = step.generator("hidden features").permutation(self.width)
        return {"order": send(torch.from_numpy(order), views.large[0].device)}

    def after_step(self, output: Output, step: Step) -> None:
        if self.adversary is not None:
            self.adversary.learn(torch.cat([standardise(z) for z in output.embeddings]))
