"""Fitting a classifier to few labels and many images.

Its first head averages three on the rows' directions: a ridge regression on the labels, and, with
the labels spread through the pool, another and the nearest class mean. Spreading can flood a
cluster, so a wary second head has the labels alone, and takes every suspected class for rare.
benchmarks/results/ablation.md shows what each part gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.accuracy import Flags
from homelearn.tasks.calibration import confidence_factor, usual_inverse_temperature
from homelearn.tasks.classifier import Classifier, mixed_logits
from homelearn.tasks.folds import HeldOut, held_out_rounds, rounds_over_all
from homelearn.tasks.outliers import fit_detector
from homelearn.tasks.propagation import Pool
from homelearn.tasks.rarity import Rarity
from homelearn.tasks.sampling import RandomSample
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices, directions

# A third of one row's squared length. It fades as labels grow.
RIDGE = 0.3
# In calibration, against a random label. Others are easier or harder than the images at large.
UNDRAWN_WEIGHT = 0.3


@dataclass(frozen=True)
class Examples:
    """The labelled rows. Those of one group are held out together."""

    rows: Tensor
    classes: Sequence[str | None]
    groups: Indices
    draws: Indices | None = None
    """The same number for rows that were drawn at random together, and −1 for those not drawn."""

    @property
    def is_random(self) -> Flags:
        return np.zeros(len(self.rows), bool) if self.draws is None else self.draws >= 0

    def among(self, is_kept: Flags) -> "Examples":
        classes = list(compress(self.classes, is_kept))
        return Examples(self.rows[torch.from_numpy(is_kept)], classes, self.groups[is_kept])


class Fit(NamedTuple):
    classifier: Classifier
    sample: RandomSample
    rare: list[str]
    held_out: tuple[HeldOut, HeldOut]
    """Calibrated: of labels of any source, and of the random ones."""


def cross_validated(examples: Examples) -> HeldOut:
    """From the labels alone, so that every command gives the same figure for them."""
    fitter = _Fitter(examples, None)
    return fitter.mixed(*fitter.held_out_logits(held_out_rounds(fitter.labels, examples.groups)))


def fit_classifier(examples: Examples, pool: Pool) -> Fit:
    fitter = _Fitter(examples, pool)
    weight, bias = fitter.fit(torch.ones(len(examples.rows), dtype=torch.bool))
    draws = np.full(len(examples.rows), -1) if examples.draws is None else examples.draws
    drawn, logits = fitter.held_out_logits(rounds_over_all(fitter.labels, draws))
    rounds = [] if examples.is_random.all() else held_out_rounds(fitter.labels, examples.groups)
    others, other_logits = fitter.held_out_logits(rounds)
    factor = _calibrated(
        fitter, examples, fitter.mixed(drawn, logits), fitter.mixed(others, other_logits)
    )
    groups = torch.from_numpy(examples.groups)
    detector = fit_detector(examples.rows, fitter.labels, groups, pool, fitter.nodes)
    classifier = Classifier(fitter.classes, pool.centre, factor * weight.T, factor * bias, detector)
    random = fitter.mixed(drawn, factor * logits)
    sample = RandomSample(
        probabilities=random.scores.softmax(1).numpy(),
        truth=random.truth.masked_fill(~random.testable, -1).numpy(),
        groups=draws[random.indices],
        weights=np.ones(len(random.indices)),
        labels_a_class=fitter.labels.bincount().numpy(),
    )
    rare = list(compress(fitter.classes, fitter.rarity.is_rare))
    return Fit(classifier, sample, rare, (fitter.mixed(others, factor * other_logits), random))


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
        self._pool = pool
        if pool:
            self.nodes = pool.nodes_of(self._units)
            self._suspected = Rarity.of(self._units, self.labels, examples.groups, pool)
            self.rarity = self._suspected.only(torch.tensor(False))
            if self._suspected.is_rare.any():
                self.rarity = self._confirmed(examples.groups, pool)

    def fit(self, is_known: Tensor) -> tuple[Tensor, Tensor]:
        """The weights and the bias of each head's logits, side by side, before calibration."""
        units = self._units[is_known]
        targets = F.one_hot(self.labels[is_known], len(self.classes)).float()
        weight, bias = balanced_ridge(units, targets)
        bias = bias.masked_fill(targets.sum(0) == 0, -torch.inf)
        if self._pool is None:
            return weight, bias
        spread = self._pool.spread(self.nodes[is_known], targets)
        pool_weight, pool_bias = self._pool.regress(spread)
        means = F.normalize(spread.T @ self._pool.units)
        # A pool adds only as much as it has images without a label.
        share = 1 - len(self.nodes.unique()) / len(spread)
        # The labels of a rare class spread far past its few images.
        share *= float(self.rarity.sizes.min())
        mean_weight = (weight + share * (pool_weight + means.T)) / (1 + 2 * share)
        mean_bias = (bias + share * pool_bias) / (1 + 2 * share)

        scale = usual_inverse_temperature(len(self.classes))
        rare_weight, rare_bias = self.rarity.logit_terms(units, targets)
        wary_weight, wary_bias = self._suspected.logit_terms(units, targets)
        return (
            torch.cat([scale * mean_weight + rare_weight, scale * weight + wary_weight], 1),
            torch.cat([scale * mean_bias + rare_bias, scale * bias + wary_bias]),
        )

    def held_out_logits(self, rounds: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The rows that are scored, and each head's logits for them."""
        heads = 2 if self._pool else 1
        logits = torch.zeros(len(self.labels), heads * len(self.classes))
        is_scored = torch.zeros(len(self.labels), dtype=torch.bool)
        for is_test in rounds:
            weight, bias = self.fit(~is_test)
            logits[is_test] = self._units[is_test] @ weight + bias
            is_scored |= is_test
        return is_scored.nonzero()[:, 0], logits[is_scored]

    def mixed(self, indices: Tensor, logits: Tensor) -> HeldOut:
        scores = mixed_logits(logits, len(self.classes))
        return HeldOut(indices.numpy(), scores, self.labels[indices])

    def _confirmed(self, groups: Indices, pool: Pool) -> Rarity:
        """By the first head, while it takes no class for rare."""
        classes = len(self.classes)
        weight, bias = self.fit(torch.ones(len(self.labels), dtype=torch.bool))
        predicted = (pool.units[pool.labelled :] @ weight + bias)[:, :classes].argmax(1)
        shares = predicted.bincount(minlength=classes) / len(predicted)
        indices, logits = self.held_out_logits(held_out_rounds(self.labels, groups))
        held_out = HeldOut(indices.numpy(), logits[:, :classes], self.labels[indices])
        return self._suspected.only(self._suspected.is_confirmed(held_out, shares))


def _calibrated(fitter: _Fitter, examples: Examples, random: HeldOut, others: HeldOut) -> float:
    """The factor of the logits. Undrawn labels weigh as their classes do among the images."""
    counts = others.testable & torch.from_numpy(~examples.is_random[others.indices])
    weights = counts * UNDRAWN_WEIGHT * fitter.rarity.sizes[others.truth]
    return confidence_factor(
        torch.cat([random.scores, others.scores]),
        torch.cat([random.hits, others.hits]),
        torch.cat([torch.ones(len(random.truth)), weights]),
    )
