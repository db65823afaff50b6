"""A linear classifier from few labels and many images, with calibrated confidence.

It averages three on the rows' directions: a ridge regression on the labels, and, with the labels
spread through the pool, another and the nearest class mean. benchmarks/results/ablation.md shows
what each part gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.tasks.estimate import Estimate, HeldOut
from homelearn.tasks.folds import held_out_rounds
from homelearn.tasks.outliers import fit_detector
from homelearn.tasks.propagation import Pool
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices, directions

# A third of one row's squared length. It fades as labels grow.
RIDGE = 0.3
# Few labels cannot fix the temperature, so its logarithm has a normal prior around the usual one.
USUAL_INVERSE_TEMPERATURE = 10.0
LOG_TEMPERATURE_DEVIATION = 0.5
# An outlier is less likely to be of its class than not.
OUTLIER_CONFIDENCE = 0.5
# With a class of so few labels, or so many outliers, whole kinds of images may have no label.
SPARSE_LABELS = 3
MANY_OUTLIERS = 0.1
_MOST_CALIBRATED = 2000


class Classifier(nn.Module):
    centre: Tensor
    weight: Tensor
    """(classes, D), for the rows' directions from `centre`."""
    bias: Tensor

    def __init__(
        self, classes: list[str], centre: Tensor, weight: Tensor, bias: Tensor, detector: nn.Module
    ) -> None:
        super().__init__()
        self.classes = classes
        self.detector = detector
        self.register_buffer("centre", centre)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's index in `classes`, its confidence, and whether it is no outlier."""
        confidence, predicted = self.logits(rows).softmax(1).max(1)
        inlier_score = self.detector(rows, predicted)
        is_inlier = inlier_score >= 1
        lowered = torch.minimum(confidence, OUTLIER_CONFIDENCE * inlier_score)
        return predicted, torch.where(is_inlier, confidence, lowered), is_inlier

    def logits(self, rows: Tensor) -> Tensor:
        # The directions are never formed: on many rows, that would take most of the time.
        length = rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
        along = linear(rows, torch.cat([self.weight, self.centre[None]])) / length
        squared_distance = 1 - 2 * along[:, -1:] + self.centre @ self.centre
        centred = along[:, :-1] - self.weight @ self.centre
        return torch.addcdiv(self.bias, centred, squared_distance.clamp(min=1e-8).sqrt())


@dataclass(frozen=True)
class Examples:
    """The labelled rows. Those of one group are held out together."""

    rows: Tensor
    classes: Sequence[str | None]
    groups: Indices


def estimate_accuracy(examples: Examples) -> Estimate:
    """From the labels alone, so that every command gives the same figure for them."""
    fitter = _Fitter(examples, None)
    return fitter.cross_validated().estimate(fitter.classes, len(examples.rows))


def fit_classifier(examples: Examples, pool: Pool) -> tuple[Classifier, Estimate]:
    fitter = _Fitter(examples, pool)
    weight, bias = fitter.fit(torch.ones(len(examples.rows), dtype=torch.bool))
    held_out = fitter.cross_validated()
    scale = inverse_temperature(
        held_out.scores[held_out.testable], held_out.truth[held_out.testable]
    )
    groups = torch.from_numpy(examples.groups)
    detector = fit_detector(examples.rows, fitter.labels, groups, pool, fitter.nodes)
    classifier = Classifier(fitter.classes, pool.centre, scale * weight.T, scale * bias, detector)

    estimate = estimate_accuracy(examples)
    if estimate.accuracy_interval is None:
        return classifier, estimate
    # The pool helps, and its mix of classes may not be that of the labels.
    predicted, confidence, is_inlier = classifier(pool.rows)
    in_pool = predicted[is_inlier].bincount(minlength=len(fitter.classes)).numpy() + 0.5
    truth = held_out.truth.numpy()
    weights = in_pool[truth] / np.bincount(truth)[truth]
    ends = [*estimate.accuracy_interval, *held_out.interval(), *held_out.interval(weights)]
    low = min(ends)
    is_new = ~torch.isin(torch.arange(len(pool.rows)), fitter.nodes)
    has_many_outliers = (~is_inlier[is_new]).sum() > MANY_OUTLIERS * is_new.sum()
    if has_many_outliers or fitter.labels.bincount().min() <= SPARSE_LABELS:
        low *= float(confidence[is_new].mean().nan_to_num(1))
    return classifier, replace(estimate, accuracy_interval=[round(low, 2), max(ends)])


def inverse_temperature(scores: Tensor, truth: Tensor) -> float:
    """Temperature scaling (Guo et al., 2017): the most probable factor of held-out scores."""
    scores = scores[:_MOST_CALIBRATED]
    truth = truth[:_MOST_CALIBRATED]
    log_factors = torch.linspace(-1.6, 1.6, 29)
    candidates = USUAL_INVERSE_TEMPERATURE * log_factors.exp()
    losses = [F.cross_entropy(scale * scores, truth, reduction="sum") for scale in candidates]
    prior = (log_factors / LOG_TEMPERATURE_DEVIATION) ** 2 / 2
    return float(candidates[(torch.stack(losses) + prior).argmin()])


def balanced_ridge(units: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """(D, classes) weights and the bias, with equal weight on each class of one-hot `targets`."""
    weights = F.normalize(1 / (targets @ targets.sum(0)), p=1, dim=0)
    mean_unit = weights @ units
    mean_target = weights @ targets
    root = (weights * len(units)).sqrt()[:, None]
    x = root * (units - mean_unit)
    y = root * (targets - mean_target)
    count, width = x.shape
    if count < width:
        weight = x.T @ torch.linalg.solve(linear(x, x) + RIDGE * torch.eye(count), y)
    else:
        weight = torch.linalg.solve(linear(x.T, x.T) + RIDGE * torch.eye(width), linear(x.T, y.T))
    return weight, mean_target - mean_unit @ weight


class _Fitter:
    def __init__(self, examples: Examples, pool: Pool | None) -> None:
        centre = pool.centre if pool else F.normalize(examples.rows).mean(0)
        self.classes, self.labels = number_classes(examples.classes)
        self._units = directions(examples.rows, centre)
        self._groups = examples.groups
        self._pool = pool
        self.nodes = pool.nodes_of(self._units) if pool else torch.empty(0)

    def fit(self, is_known: Tensor) -> tuple[Tensor, Tensor]:
        targets = F.one_hot(self.labels[is_known], len(self.classes)).float()
        weight, bias = balanced_ridge(self._units[is_known], targets)
        if self._pool:
            spread = self._pool.spread(self.nodes[is_known], targets)
            pool_weight, pool_bias = self._pool.regress(spread)
            means = F.normalize(spread.T @ self._pool.units)
            # A pool adds only as much as it has images without a label.
            share = 1 - len(self.nodes.unique()) / len(spread)
            weight = (weight + share * (pool_weight + means.T)) / (1 + 2 * share)
            bias = (bias + share * pool_bias) / (1 + 2 * share)
        return weight, bias.masked_fill(targets.sum(0) == 0, -torch.inf)

    def cross_validated(self) -> HeldOut:
        scores = torch.full((len(self.labels), len(self.classes)), -torch.inf)
        rounds = held_out_rounds(self.labels, self._groups)
        if not rounds:
            return HeldOut(scores, self.labels, self._groups)
        for is_test in rounds:
            weight, bias = self.fit(~is_test)
            scores[is_test] = self._units[is_test] @ weight + bias
        is_scored = torch.stack(rounds).any(0)
        return HeldOut(scores[is_scored], self.labels[is_scored], self._groups[is_scored.numpy()])
