"""Losses that tell an image's other view from other images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.losses.base import Loss, mean_over_pairs, positive


class NTXentLoss(Loss):
    """SimCLR's loss: cross-entropy of the other view among all 2N − 1 candidates. O(N²·D)."""

    _positive_competes = True

    def __init__(self, temperature: float = 0.5, gather_distributed: bool = False) -> None:
        super().__init__(gather_distributed)
        self.temperature = positive("temperature", temperature)

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        views = [F.normalize(z) for z in views]
        similarity = mean_over_pairs(views, lambda a, b: (a * b).sum(1).mean())
        log_partition = mean_over_pairs(views, self._log_partition)
        loss = log_partition - similarity / self.temperature
        return loss, {"similarity": similarity, "log_partition": log_partition}

    def _log_partition(self, a: Tensor, b: Tensor) -> Tensor:
        both = torch.cat([a, b])
        left_out = torch.eye(len(both), dtype=torch.bool, device=a.device)
        if not self._positive_competes:
            left_out = left_out | left_out.roll(len(a), 0)
        logits = (both / self.temperature) @ both.T
        return logits.masked_fill(left_out, -torch.inf).logsumexp(1).mean()


class DCLLoss(NTXentLoss):
    """Decoupled contrastive learning: `NTXentLoss` without the positive in the denominator."""

    _positive_competes = False

    def __init__(self, temperature: float = 0.1, gather_distributed: bool = False) -> None:
        super().__init__(temperature, gather_distributed)


class MoCoLoss(Loss):
    """`loss(queries, keys, negatives=queue)`: cross-entropy of each key among (M, D) negatives.

    Gradients reach the queries alone. Without negatives, the batch's other keys serve.
    """

    def __init__(self, temperature: float = 0.1, gather_distributed: bool = False) -> None:
        super().__init__(gather_distributed)
        self.temperature = positive("temperature", temperature)

    def _compute(
        self, views: Sequence[Tensor], negatives: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if len(views) != 2:
            raise ValueError(f"Expected queries and keys, got {len(views)} views.")
        queries = F.normalize(views[0])
        keys = F.normalize(views[1].detach())
        similarity = (queries * keys).sum(1, keepdim=True)
        if negatives is None:
            logits = queries @ keys.T
        else:
            unit_negatives = F.normalize(negatives.detach().to(queries.dtype))
            logits = torch.cat([similarity, queries @ unit_negatives.T], dim=1)
        log_partition = (logits / self.temperature).logsumexp(1).mean()
        loss = log_partition - similarity.mean() / self.temperature
        return loss, {"similarity": similarity.mean(), "log_partition": log_partition}
