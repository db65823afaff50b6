"""Rare classes. Labels come in like numbers for every class, but a user's images do not.

A held-out example of a class ranks among the unlabelled images as any of its members would, so its
rank bounds the class's share: mixture proportion estimation. The ranking is by exemplar LDA,
which needs no examples of the other classes.

But examples that all come from one scene rank at the top too. So a class counts as rare only if the
other classes' labels confirm it, by being taken for it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import betaincinv
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.folds import HeldOut
from homelearn.tasks.propagation import Pool
from homelearn.tasks.unit_rows import Indices, sample_of

# Ten times the pool's own. With that one, a class of a tenth is whitened away.
RIDGE = 3e-3
# The chance that the bound falls short of the share.
RISK = 0.05
# Of an even share. Among classes of one size, the bound falls below this for one in seven.
RARE = 0.8
# The rarest class's logit gains STEEPNESS × (likeness − EVEN_ODDS). Examples have likeness 1, and
# other images 0. Both were set on validation images, for guesses above 0.9 that are right.
STEEPNESS = 5.0
EVEN_ODDS = 1.4
# Of other classes' held-out labels, the share that a class of ordinary size takes.
USUAL_FALSE_SHARE = 0.02
# That a class is rare, once its examples' ranks suggest it.
PRIOR_LOG_ODDS = 0.5
_MOST_RANKED_A_CLASS = 32


@dataclass(frozen=True)
class Rarity:
    sizes: Tensor
    """At most how large each class is, against an even share, up to 1."""
    whitening: Tensor
    likeness_of_examples: Tensor

    @classmethod
    def of(cls, units: Tensor, labels: Tensor, groups: Indices, pool: Pool) -> Self:
        classes = int(labels.max()) + 1
        whitening = pool.inverse_covariance(RIDGE)
        ranked, others = _held_out_means(units, labels, groups)
        others = others @ whitening
        likeness = (others * units[ranked]).sum(1)
        unlabelled = pool.units[pool.labelled :]
        ranks = ((linear(unlabelled, others) > likeness).sum(0) + 1) / (len(unlabelled) + 1)
        members = [labels[ranked] == label for label in range(classes)]
        shares = torch.tensor([largest_share(ranks[each].numpy()) for each in members])
        # Labels from another day are more like each other than like any image here.
        sizes = (classes * shares / shares.sum().clamp(max=1)).clamp(max=1)
        usual = torch.stack([likeness[each].mean() for each in members]).nan_to_num()
        return cls(torch.where(usual > 0, sizes, 1.0), whitening, usual)

    @property
    def is_rare(self) -> Tensor:
        return self.sizes < RARE

    def only(self, is_kept: Tensor) -> Self:
        return replace(self, sizes=torch.where(is_kept, self.sizes, 1.0))

    def is_confirmed(self, held_out: HeldOut, predicted_shares: Tensor) -> Tensor:
        """By the likelihood ratio of a Poisson count. The classifier knew of no rare class.

        If a class is rare, its surplus of predictions takes that share of the others' labels too.
        """
        classes = len(self.sizes)
        truth = held_out.truth[held_out.testable]
        predicted = held_out.predicted[held_out.testable]
        others = len(truth) - truth.bincount(minlength=classes)
        false = predicted[predicted != truth].bincount(minlength=classes)
        surplus = (predicted_shares - self.sizes / classes).clamp(min=0)
        log_ratio = false * (1 + surplus / USUAL_FALSE_SHARE).log() - others * surplus
        return self.is_rare & (log_ratio + PRIOR_LOG_ODDS > 0)

    def logit_terms(self, units: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """(D, classes) weights and the bias: a prior that falls as an image is unlike examples."""
        strength = STEEPNESS * (1 - self.sizes / RARE).clamp(min=0)
        means = units.T @ F.normalize(targets, p=1, dim=0)
        scale = torch.where(strength > 0, strength / self.likeness_of_examples, 0)
        return self.whitening @ (scale * means), -EVEN_ODDS * strength


def largest_share(ranks: np.ndarray) -> float:
    """If n ranks are uniform from 0 to s, the j-th is s·Beta(j, n − j + 1).

    The lower half is left out, since examples that are alike lift each other to the top.
    """
    count = len(ranks)
    if count < 2:
        return 1.0
    order = np.arange(1, count + 1)
    bounds = np.sort(ranks) / betaincinv(order, count - order + 1, RISK)
    return float(bounds[count // 2 :].min())


def _held_out_means(units: Tensor, labels: Tensor, groups: Indices) -> tuple[Tensor, Tensor]:
    """One example of each of some groups, and the mean of its class outside its group."""
    indices = []
    means = []
    for label in labels.unique():
        members = (labels == label).nonzero()[:, 0]
        group_of = groups[members.numpy()]
        firsts = np.unique(group_of, return_index=True)[1]
        if len(firsts) < 2:
            continue
        firsts = firsts[sample_of(len(firsts), _MOST_RANKED_A_CLASS)]
        is_outside = torch.from_numpy(group_of[firsts, None] != group_of).float()
        indices.append(members[firsts])
        means.append(F.normalize(is_outside, p=1) @ units[members])
    return torch.cat([labels[:0], *indices]), torch.cat([units[:0], *means])
