"""A classifier from few labels and many images, with calibrated confidence and its own estimate.

Its scores are linear. They sum ridge regression on the labels, a fit to the labels as they spread
through the pool, and the cosine with each class's mean. The last two fade as labels grow, and from
some number on the linear probe joins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.core.results import Blocks, Result
from homelearn.tasks.accuracy import ByClass, Interval, by_class, interval, percent, untested_note
from homelearn.tasks.familiarity import Familiarity, fit_familiarity
from homelearn.tasks.folds import held_out_rounds
from homelearn.tasks.probe import ProbeFitter
from homelearn.tasks.propagation import Pool
from homelearn.tasks.scores import number_classes
from homelearn.tasks.unit_rows import Indices, directions

RIDGE = 0.3
LABELS_A_CLASS_FOR_FADING = 10
LABELS_A_CLASS_FOR_THE_PROBE = 25
USUAL_SHARPNESS = 10.0
UNFAMILIAR_CONFIDENCE = 0.5
SPARSE_LABELS = 3
STRANGE_SHARE = 0.1
_SHARPNESSES = torch.logspace(-0.7, 0.7, 29)


class Classifier(nn.Module):
    centre: Tensor
    weight: Tensor
    """(2, classes, D): for the rows' directions, and for the rows themselves."""
    bias: Tensor

    def __init__(self, classes: Sequence[str], width: int, familiarity: Familiarity) -> None:
        super().__init__()
        self.classes = list(classes)
        self.familiarity = familiarity
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weight", torch.zeros(2, len(classes), width))
        self.register_buffer("bias", torch.zeros(len(classes)))

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's place in `classes`, its confidence, and whether it is familiar."""
        confidence, guesses = self.probabilities(rows).max(1)
        familiarity = self.familiarity(rows, guesses)
        lowered = torch.minimum(confidence, UNFAMILIAR_CONFIDENCE * familiarity)
        return guesses, torch.where(familiarity >= 1, confidence, lowered), familiarity >= 1

    def probabilities(self, rows: Tensor) -> Tensor:
        return _Scorer(self.weight, self.bias)(rows, self.centre).softmax(1)


class Estimate(Result):
    """Cross-validated, in percent. None where the labels cannot tell."""

    accuracy: float | None
    accuracy_interval: Interval | None
    by_class: ByClass | None
    untested: list[str]
    classes: list[str]
    labelled: int

    def blocks(self) -> Blocks:
        if len(self.classes) == 1:
            return [f"With one class, of {self.labelled} labels, images are only marked."]
        if self.accuracy is None or not (self.accuracy_interval and self.by_class):
            advice = (
                "Most labels need another of their class, that is no copy and not of its group."
            )
            return [f"The accuracy cannot be estimated. {advice}", untested_note(self.untested)]
        low, high = self.accuracy_interval
        return [
            f"Cross-validated accuracy: {self.accuracy:.1f}% (interval {low:.0f} to {high:.0f}), "
            f"from {self.labelled} labels in {len(self.classes)} classes. If the labels were "
            "chosen, by `select` or by eye, and not drawn at random, this figure is biased.",
            *self.by_class.class_blocks(),
        ]


@dataclass(frozen=True)
class Examples:
    """The labelled rows. Those of one group are held out together."""

    rows: Tensor
    names: Sequence[str | None]
    groups: Indices


@dataclass(frozen=True)
class _Scorer:
    weight: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor, centre: Tensor) -> Tensor:
        # The centred rows are never formed: on many rows, that would take most of the time.
        sums = linear(rows, torch.cat([*self.weight, centre[None]]))
        along, plain, towards = sums.split([len(self.bias), len(self.bias), 1], 1)
        length = rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
        apart = (1 - 2 * towards / length + centre @ centre).clamp(min=1e-8).sqrt()
        scores: Tensor = (along / length - self.weight[0] @ centre) / apart + plain + self.bias
        return scores


def estimate_accuracy(examples: Examples) -> Estimate:
    """From the labels alone, so that every command gives the same figure for them."""
    return _Fitting(examples, None, None).estimate()


def fit_classifier(examples: Examples, pool: Pool, centre: Tensor) -> tuple[Classifier, Estimate]:
    """`centre` is that of the pool's unit rows."""
    fitting = _Fitting(examples, pool, centre)
    scorer = fitting.scorer(torch.ones(len(examples.rows), dtype=torch.bool))
    held = fitting.held_out()
    groups = torch.from_numpy(examples.groups)
    familiarity = fit_familiarity(examples.rows, fitting.labels, groups, pool, fitting.nodes)
    classifier = Classifier(fitting.classes, len(centre), familiarity)
    sharpness = held.sharpness()
    classifier.centre = centre
    classifier.weight = sharpness * scorer.weight
    classifier.bias = sharpness * scorer.bias

    estimate = estimate_accuracy(examples)
    if estimate.accuracy_interval:
        # The pool helps, and its mix of classes may not be that of the labels.
        guesses, confidence, is_familiar = classifier(pool.rows)
        shares = guesses[is_familiar].bincount(minlength=len(fitting.classes)) + 0.5
        truth = held.truth.numpy()
        weights = shares.double().numpy()[truth] / np.bincount(truth)[truth]
        ends = [*estimate.accuracy_interval, *held.interval(), *held.interval(weights)]
        # Only the pool can show a class that got no label, or images of another origin.
        is_new = ~torch.isin(torch.arange(len(pool)), fitting.nodes)
        is_sparse = fitting.labels.bincount().min() <= SPARSE_LABELS
        is_strange = (~is_familiar[is_new]).sum() > STRANGE_SHARE * is_new.sum()
        factor = confidence[is_new].mean().nan_to_num(1) if is_sparse or is_strange else 1
        low = round(min(ends) * float(factor), 2)
        estimate = replace(estimate, accuracy_interval=[low, max(ends)])
    return classifier, estimate


@dataclass(frozen=True)
class _HeldOut:
    scores: Tensor
    truth: Tensor
    groups: Indices

    @property
    def testable(self) -> Tensor:
        """A class's only label cannot be tested: without it, the class is unknown."""
        return self.scores.gather(1, self.truth[:, None])[:, 0] > -torch.inf

    @property
    def hits(self) -> Tensor:
        return (self.scores.argmax(1) == self.truth) & self.testable

    def interval(self, weights: np.ndarray | None = None) -> Interval:
        return interval(self.hits.numpy(), self.groups, self.testable.numpy(), weights)

    def sharpness(self) -> float:
        """The factor of the scores that fits best. Few labels cannot move it far from 1."""
        scores = self.scores[self.testable][:2000]
        truth = self.truth[self.testable][:2000]
        if len(truth) == 0:
            return 1.0
        floored = torch.maximum(scores, scores.amax(1, keepdim=True) - 100)
        losses = [F.cross_entropy(s * floored, truth, reduction="sum") for s in _SHARPNESSES]
        return float(_SHARPNESSES[(torch.stack(losses) + 2 * _SHARPNESSES.log() ** 2).argmin()])


class _Fitting:
    def __init__(self, examples: Examples, pool: Pool | None, centre: Tensor | None) -> None:
        self._examples = examples
        self._pool = pool
        rows = examples.rows
        self._centre = F.normalize(rows).mean(0) if centre is None else centre
        self._units = directions(rows, self._centre)
        self.classes, self.labels = number_classes(examples.names)
        self.nodes = pool.nodes_of(self._units) if pool else torch.zeros(len(rows))

    def scorer(self, is_known: Tensor) -> _Scorer:
        units = self._units[is_known]
        labels = self.labels[is_known]
        classes = len(self.classes)
        targets = F.one_hot(labels, classes).float()
        weight, bias = _ridge(units, targets)
        if self._pool:
            unlabelled = 1 - len(self.nodes.unique()) / len(self._pool)
            share = unlabelled * min(1.0, LABELS_A_CLASS_FOR_FADING * classes / len(labels))
            spread = self._pool.spread(self.nodes[is_known], targets)
            guessed = (10 * (self._pool.units @ weight + bias)).softmax(1)
            means = F.normalize(
                ((spread + guessed) ** 2).T @ self._pool.units + 4 * targets.T @ units
            )
            fitted, offset = self._pool.regress(spread)
            weight = (weight + share * (fitted + means.T)) / (1 + 2 * share)
            bias = (bias + share * offset) / (1 + 2 * share)
        weight, bias, plain = USUAL_SHARPNESS * weight, USUAL_SHARPNESS * bias, 0 * weight
        if len(self.labels) >= LABELS_A_CLASS_FOR_THE_PROBE * classes and classes > 1:
            rows = self._examples.rows[is_known]
            probe = ProbeFitter(rows).fit(rows, labels, classes)
            weight = 0.4 * weight
            plain = 0.8 * probe.weight
            bias = 0.4 * bias + 0.8 * (probe.bias - probe.mean @ probe.weight)
        unseen = targets.sum(0) == 0
        return _Scorer(torch.stack([weight.T, plain.T]), bias.masked_fill(unseen, -torch.inf))

    def held_out(self) -> _HeldOut:
        rows = self._examples.rows
        groups = self._examples.groups
        rounds = held_out_rounds(self.labels, groups)
        scores = torch.full((len(rows), len(self.classes)), -torch.inf)
        for is_test in rounds:
            scores[is_test] = self.scorer(~is_test)(rows[is_test], self._centre)
        is_scored = (
            torch.stack(rounds).any(0) if rounds else torch.ones(len(rows), dtype=torch.bool)
        )
        return _HeldOut(scores[is_scored], self.labels[is_scored], groups[is_scored.numpy()])

    def estimate(self) -> Estimate:
        held = self.held_out()
        guesses = held.scores.argmax(1).masked_fill(~held.testable, -1).numpy()
        tally = by_class(
            self.classes, held.truth.numpy(), guesses, held.testable.numpy(), held.groups
        )
        # One class that can be tested has no other to be confused with.
        tells = len(self.classes) > 1 and held.testable.float().mean() >= 0.5
        return Estimate(
            accuracy=percent(held.hits.numpy()) if tells else None,
            accuracy_interval=held.interval() if tells else None,
            by_class=tally if tells else None,
            untested=tally.untested,
            classes=self.classes,
            labelled=len(self.labels),
        )


def _ridge(units: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """With equal weight on each class."""
    weights = F.normalize(1 / (targets @ targets.sum(0)), p=1, dim=0)
    mean = weights @ units
    base = weights @ targets
    root = (weights * len(units)).sqrt()[:, None]
    x = root * (units - mean)
    y = root * (targets - base)
    if len(x) < x.shape[1]:
        weight = x.T @ torch.linalg.solve(linear(x, x) + RIDGE * torch.eye(len(x)), y)
    else:
        gram = linear(x.T, x.T) + RIDGE * torch.eye(x.shape[1])
        weight = torch.linalg.solve(gram, linear(x.T, y.T))
    return weight, base - mean @ weight
