"""Losses that pull one view towards a fixed target made from another."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.losses.base import Loss, mean_of, positive
from homelearn.moments.inputs import check_shapes


class NegativeCosineLoss(Loss):
    """`loss(prediction, target)`, as in SimSiam and BYOL. No gradient reaches the target."""

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        if len(views) != 2:
            raise ValueError(f"Expected a prediction and a target, got {len(views)} views.")
        similarity = F.cosine_similarity(views[0], views[1].detach()).mean()
        return -similarity, {"similarity": similarity}


@torch.no_grad()
def sinkhorn(scores: Tensor, iterations: int = 3, epsilon: float = 0.05) -> Tensor:
    """Soft assignments of N samples to K prototypes: rows sum to 1, and columns approach N/K."""
    log_plan = scores / epsilon
    for _ in range(iterations):
        log_plan = log_plan.log_softmax(0).log_softmax(1)
    return log_plan.exp()


class SwAVLoss(Loss):
    """Each view's (N, K) prototype scores predict the balanced assignments of the other views.

    Only the first `large_views` give assignments; by default all do.
    """

    def __init__(
        self,
        temperature: float = 0.1,
        iterations: int = 3,
        epsilon: float = 0.05,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed)
        self.temperature = positive("temperature", temperature)
        self.iterations = int(positive("iterations", iterations))
        self.epsilon = positive("epsilon", epsilon)

    def _compute(
        self, views: Sequence[Tensor], large_views: int | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        targets = [sinkhorn(z, self.iterations, self.epsilon) for z in views[:large_views]]
        return _predict_other_views(views, targets, self.temperature)


class DINOLoss(Loss):
    """`loss(*student, teacher=[...], centre=c)`: each view predicts the teacher's other views.

    All are (N, K) scores, and teacher i saw the student's view i. The caller keeps `centre`, a
    running mean of the teacher's scores; without one, this batch's mean serves.
    """

    def __init__(
        self,
        temperature: float = 0.1,
        teacher_temperature: float = 0.04,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__(gather_distributed)
        self.temperature = positive("temperature", temperature)
        self.teacher_temperature = positive("teacher_temperature", teacher_temperature)

    def _compute(
        self, views: Sequence[Tensor], teacher: Sequence[Tensor], centre: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        check_shapes(teacher)
        teacher = self._whole_batch(teacher)
        check_shapes([views[0], *teacher])
        scores = torch.stack(teacher).detach().to(views[0].dtype)
        if centre is None:
            centre = scores.mean((0, 1))
        scores = scores - centre
        targets = (scores / self.teacher_temperature).softmax(2).unbind()
        return _predict_other_views(views, targets, self.temperature)


def _predict_other_views(
    views: Sequence[Tensor], targets: Sequence[Tensor], temperature: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """The mean cross-entropy of (N, K) target i and softmax(view j / temperature), over i ≠ j."""
    log_predictions = [(z / temperature).log_softmax(1) for z in views]
    cross_entropies = [
        -(target * log_prediction).sum(1).mean()
        for i, target in enumerate(targets)
        for j, log_prediction in enumerate(log_predictions)
        if i != j
    ]
    loss = mean_of(cross_entropies)
    entropy = mean_of([torch.special.entr(target).sum(1).mean() for target in targets])
    return loss, {"cross_entropy": loss, "target_entropy": entropy}
