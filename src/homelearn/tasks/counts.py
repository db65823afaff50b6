"""How many images of each class there truly are among the predicted ones, and each one's recall.

A count is the class's predictions, less its false ones, plus its missed ones. Their total comes
from the accuracy. Their shares by class get a Dirichlet posterior, whose prior is the classifier's
own probabilities, and whose data are the mistakes on the random labels. Intervals are simulated.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from homelearn.core.seeds import generator
from homelearn.tasks.sampling import Probabilities, Proportion, RandomSample
from homelearn.tasks.unit_rows import Indices

Values = NDArray[Any]

DRAWS = 1000
# The prior is worth so many mistakes a class: few for the intervals, since some classes get most
# of the mistakes, and more for the estimate, which one mistake on a label would throw far off.
PRIOR_MISTAKES = 0.3
STEADY_PRIOR_MISTAKES = 3.0
# A label mends the mistake that was made without it. So where no others teach the classifier, a
# mistake tells this much less of those that remain.
MENDED = 0.7
# Of the prior. These are the mistakes that the classifier does not foresee, and any class may get.
UNFORESEEN = 0.5
# A part's mix of classes is itself estimated, so this much of the whole's is kept in it.
KEPT_MIX = 0.1
# Classes without a label are missed this often, against one class that has labels.
UNLABELLED_CLASSES = 0.3
_EM_STEPS = 30


class Mistakes(NamedTuple):
    false: Values
    """By the class that was predicted."""
    missed: Values
    """By the true class. The last stands for those without a label."""


@dataclass(frozen=True)
class Tally:
    predicted: Indices
    counts: Values
    """(1 + DRAWS, classes): the estimate, and then the draws."""
    right: Values

    @property
    def recalls(self) -> Values:
        recalls: Values = (self.right + 1e-9) / (self.counts + 1e-9)
        return recalls


class Tallier:
    """For a population of predictions, or any part of it."""

    def __init__(
        self, sample: RandomSample, population: Probabilities, accuracy: Proportion
    ) -> None:
        self._rng = generator(0, "counts")
        self._sizes = population.sum(0, dtype=float).clip(min=1e-9)
        classes = population.argmax(1)
        self._mistakes = _foreseen(population, classes).false.sum() + 1
        # A class with few labels is missed more.
        self._need = 1 / sample.labels_a_class / np.sum(1 / sample.labels_a_class)
        totals = len(population) * self._error_rates(accuracy)[:, None]
        expected = self._expected(population, classes)
        self._seen_weight = 1 - MENDED * sample.share_of_labels
        self._ratios = Mistakes._make(
            totals * self._shares(prior, seen) / prior
            for prior, seen in zip(expected, _seen(sample), strict=True)
        )

    def tally(self, part: Probabilities) -> Tally:
        classes = part.argmax(1)
        predicted = np.bincount(classes, minlength=part.shape[1])
        expected = self._expected(self._for_its_mix(part), classes)
        false, missed = (ratio * prior for ratio, prior in zip(self._ratios, expected, strict=True))
        false[1:] = self._rng.poisson(false[1:])
        missed[1:] = self._rng.poisson(missed[1:])
        false = np.minimum(false, predicted)
        missed[0] *= false[0].sum() / max(missed[0].sum(), 1e-9)
        right = predicted - false
        return Tally(predicted, np.minimum(right + missed[:, :-1], len(part)), right)

    def _error_rates(self, accuracy: Proportion) -> Values:
        """The estimate, and draws. Each half of those gives one end of Clopper and Pearson's."""
        wrong = (1 - accuracy.value) * accuracy.size + 1e-3
        right = accuracy.value * accuracy.size + 1e-3
        is_high = np.arange(DRAWS) % 2
        return np.append(1 - accuracy.value, self._rng.beta(wrong + is_high, right + 1 - is_high))

    def _expected(self, part: Probabilities, classes: Indices) -> Mistakes:
        """In a part, a class is missed as far as it is there, and falsely found as others are."""
        total = self._sizes.sum()
        share = len(part) / total
        sizes = (1 - KEPT_MIX) * part.sum(0, dtype=float) + KEPT_MIX * share * self._sizes
        of_others = (len(part) - sizes).clip(min=0) / (total - self._sizes).clip(min=1e-9)
        false = of_others * (self._sizes / total + 1 / len(sizes)) / 2
        missed = np.append(
            self._need * sizes / self._sizes, UNLABELLED_CLASSES * share / len(sizes)
        )
        unforeseen = Mistakes(self._mistakes * false, self._mistakes * missed)
        return Mistakes._make(
            (1 - UNFORESEEN) * known + UNFORESEEN * unknown + 1e-9
            for known, unknown in zip(_foreseen(part, classes), unforeseen, strict=True)
        )

    def _shares(self, prior: Values, seen: Values) -> Values:
        """The estimate, and draws."""
        prior = len(prior) * prior / prior.sum()
        steady = STEADY_PRIOR_MISTAKES * prior + seen
        draws = self._rng.dirichlet(PRIOR_MISTAKES * prior + self._seen_weight * seen, DRAWS)
        return np.vstack([steady / steady.sum(), draws])

    def _for_its_mix(self, part: Probabilities) -> Probabilities:
        """By EM (Saerens et al., 2002). For the whole population, nothing changes."""
        ratio = np.ones(len(self._sizes), np.float32)
        for _ in range(_EM_STEPS):
            mix = ratio * ((1 / (part @ ratio)) @ part) / len(part)
            ratio = (mix * self._sizes.sum() / self._sizes).clip(min=1e-6).astype(np.float32)
        adjusted: Probabilities = part * ratio / (part @ ratio)[:, None]
        return adjusted


def _foreseen(probabilities: Probabilities, classes: Indices) -> Mistakes:
    count = probabilities.shape[1]
    right = np.bincount(classes, probabilities[np.arange(len(classes)), classes], count)
    false = np.bincount(classes, minlength=count) - right
    missed = probabilities.sum(0, dtype=float) - right
    return Mistakes(false.clip(min=0), np.append(missed.clip(min=0), 0))


def _seen(sample: RandomSample) -> Mistakes:
    is_wrong = sample.predicted != sample.truth
    weights = (sample.size * sample.weights / max(sample.weights.sum(), 1e-9))[is_wrong]
    count = sample.probabilities.shape[1]
    return Mistakes(
        np.bincount(sample.predicted[is_wrong], weights, count),
        np.bincount(sample.truth[is_wrong] % (count + 1), weights, count + 1),
    )


def middle_95(values: Values) -> Values:
    """(classes, 2), from an estimate and then its draws. The estimate lies within."""
    low, high = np.quantile(values[1:], [0.025, 0.975], axis=0)
    return np.stack([np.minimum(low, values[0]), np.maximum(high, values[0])], 1)


def rounded(counts: Values) -> Indices:
    """By the largest remainders, so that their sum stays."""
    whole = np.floor(counts).astype(np.int64)
    whole[(whole - counts).argsort()[: round(counts.sum()) - whole.sum()]] += 1
    return whole
