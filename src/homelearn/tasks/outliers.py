"""Out-of-distribution detection: whether a row is unlike every labelled class.

It is so if its cosine distance from the nearest labelled row is unusual (Sun et al., 2022), or if
its length is. The limit is a conformal quantile, or else one of Tukey's fences.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.tasks.propagation import Pool
from homelearn.tasks.unit_rows import sample_of

MOST_REFERENCES = 4096
# The share of the classes' own images that the distance may mark.
FALSE_ALARMS = 0.03
# In interquartile ranges. Of a normal distribution, 2% lie past the first, and 0.1% the second.
DISTANCE_FENCE = 1.0
LENGTH_FENCE = 1.8
# An adapter gives most images one length, so the quartiles alone would leave no margin.
LEAST_LENGTH_MARGIN = 0.015
_LABELS_A_RANK = 50
_MOST_RANK = 10
_NO_LIMIT = 2.0


class OutlierDetector(nn.Module):
    references: Tensor
    """Labelled rows, at unit length."""
    most_distance: Tensor
    log_length_limits: Tensor
    """(classes, 2): the least and the greatest."""

    def __init__(
        self, references: Tensor, most_distance: Tensor, log_length_limits: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("references", references)
        self.register_buffer("most_distance", most_distance)
        self.register_buffer("log_length_limits", log_length_limits)

    def forward(self, rows: Tensor, predicted: Tensor) -> Tensor:
        """1 or more for a row within every limit, and less the farther it is past one."""
        log_length = log_lengths(rows)
        distance = self._distances(rows, log_length).clamp(min=1e-6)
        least, greatest = self.log_length_limits[predicted].unbind(1)
        excess = torch.maximum(least - log_length, log_length - greatest)
        return torch.minimum(self.most_distance / distance, (-excess).exp())

    def distances(self, rows: Tensor) -> Tensor:
        """From the nearest labelled row, by cosine."""
        return self._distances(rows, log_lengths(rows))

    def reach(self, rows: Tensor) -> Tensor:
        """For one class: how far a row lies toward the nearest limit, which is at 1."""
        least, greatest = self.log_length_limits[0].clamp(-1e6, 1e6).unbind()
        log_length = log_lengths(rows)
        by_length = (2 * log_length - least - greatest).abs() / (greatest - least)
        return torch.maximum(self._distances(rows, log_length) / self.most_distance, by_length)

    def _distances(self, rows: Tensor, log_length: Tensor) -> Tensor:
        return 1 - linear(rows, self.references).amax(1) / log_length.exp()


def fit_detector(
    rows: Tensor, labels: Tensor, groups: Tensor, pool: Pool, nodes: Tensor
) -> OutlierDetector:
    """`nodes` are the labelled rows' indices in the pool."""
    kept = sample_of(len(rows), MOST_REFERENCES)
    references = F.normalize(rows[kept])
    # Among many labels the nearest is often a frame of the same scene, which a later image is not.
    # So the limit comes from a farther one, as if there were about 5 labels a class.
    rank = len(references) // max(_LABELS_A_RANK, 5 * len(labels.unique()))
    rank = min(max(rank, 1), _MOST_RANK)
    among = linear(references, references)
    among.masked_fill_(groups[kept, None] == groups[kept], -torch.inf)
    # Chosen labels lie farther apart than other images do from them, and so give a loose limit.
    # The images around them give a tight one, which holds unless those are outliers too.
    around = linear(F.normalize(pool.rows[pool.around(nodes)]), references)
    limit = min(_distance_limit(among, rank), _distance_limit(around, rank))
    return OutlierDetector(references, torch.tensor(limit), _length_limits(rows, labels))


def upper_fence(values: Tensor, ranges: float) -> float:
    """Q₃ + k·(Q₃ − Q₁). Few values give unsure quartiles, so k is `ranges` + 8 / N."""
    low, high = values.quantile(torch.tensor([0.25, 0.75]))
    return float(high + (ranges + 8 / len(values)) * (high - low))


def _distance_limit(similarities: Tensor, rank: int) -> float:
    distances = 1 - similarities.topk(rank).values[:, -1]
    distances = distances[distances.isfinite()].clamp(min=1e-5)
    beyond = int(FALSE_ALARMS * (len(distances) + 1))
    if beyond > 2:
        return float(distances.topk(beyond).values[-1])
    # Among so few, the largest may be an outlier's. The root is the less skewed Euclidean distance.
    return upper_fence(distances.sqrt(), DISTANCE_FENCE) ** 2 if len(distances) > 2 else _NO_LIMIT


def _length_limits(rows: Tensor, labels: Tensor) -> Tensor:
    logs = log_lengths(rows)
    median = logs.median()
    limits = []
    for side in (-1, 1):
        deviations = side * (logs - median)
        margin = max(upper_fence(deviations, LENGTH_FENCE), LEAST_LENGTH_MARGIN)
        # A rare class may itself be unusual. Its limit lies as far beyond it as it does from all.
        of_class = [deviations[labels == label].quantile(0.75) for label in labels.unique()]
        reach = (2 * torch.stack(of_class)).clamp(min=margin if len(rows) > 2 else torch.inf)
        limits.append(median + side * reach)
    return torch.stack(limits, 1)


def log_lengths(rows: Tensor) -> Tensor:
    lengths: Tensor = rows.norm(dim=1)
    return lengths.clamp(min=1e-15).log()
