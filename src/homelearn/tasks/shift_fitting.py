"""Fitting a `Corrector` to probes: images that were embedded as they are, and after a change."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.seeds import generator
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.few_labels import Examples
from homelearn.tasks.outliers import log_lengths
from homelearn.tasks.scores import number_classes
from homelearn.tasks.shift import Corrector
from homelearn.tasks.unit_rows import Indices, UnitRows, sample_of

FEWEST_IMAGES = 16
# Each change gets the first. The rest go to the changes that disturb the classifier.
FIRST_PROBES = 32
FURTHER_PROBES = 500
MOST_PROBES = 256
LEAST_HARM = 0.03
# Of the mean variance.
METER_RIDGE = 0.3
# Of one probe's squared length.
MAP_RIDGE = 0.3
LEAST_LIMIT = 0.5
CEILING_FACTOR = 1.25
# Of a labelled class's probability.
MOST_SAFE_LOSS = 0.2
_HELD_OUT_A_CLASS = 5
# Labels may spread far past a rare class, but never surely.
_SURENESS_POWER = 8
_MOST_PLAIN_ROWS = 4096
_COVERED_SHARE = 0.97


class Probes(NamedTuple):
    plain: Tensor
    changed: Tensor


Prober = Callable[[str, Indices], Probes]
"""The rows of these images, before and after that change."""


@torch.no_grad()
def fit_corrector(
    rows: UnitRows,
    examples: Examples,
    classifier: Classifier,
    is_of_light: Mapping[str, bool],
    probe: Prober,
) -> Corrector:
    """`is_of_light` names the changes. The examples need not be among `rows`."""
    changes = list(is_of_light)
    probes = _probes(len(rows), classifier, changes, probe)
    differences = [F.normalize(each.plain) - F.normalize(each.changed) for each in probes]
    shifts = -torch.stack([each.mean(0) for each in differences])
    _, labels = number_classes(examples.classes)
    held_out = torch.cat([(labels == c).nonzero()[:_HELD_OUT_A_CLASS, 0] for c in labels.unique()])
    plain = _others(rows, examples.rows[held_out])
    units = F.normalize(plain)
    classes = classifier.likeliest(plain)
    sureness = classifier(plain).probabilities.amax(1) ** _SURENESS_POWER

    def class_means(count: int) -> Tensor:
        weights = F.one_hot(torch.cat([labels, classes[:count]])).float()
        weights[len(labels) :] *= sureness[:count, None]
        known = torch.cat([F.normalize(examples.rows), units[:count]])
        return F.normalize(weights, p=1, dim=0).T @ known

    # A meter reads too evenly on the rows that it was fitted to.
    half = len(units) // 2
    unseen = linear((units - class_means(half)[classes])[half:], _meters(units[:half], shifts))
    spreads = unseen.square().mean(0).sqrt().clamp(min=1e-3)
    usual = log_lengths(plain).median()
    meters = _meters(units, shifts)
    moments = linear(units.T, units.T) / len(units)
    maps = [_undoing(F.normalize(each.changed), units.mean(0), moments) for each in probes]
    corrector = Corrector(
        changes,
        meters=meters,
        class_means=class_means(len(units)),
        spreads=spreads,
        limits=torch.full((len(changes),), LEAST_LIMIT),
        ceilings=torch.full((len(changes),), -torch.inf),
        echoes=linear(shifts, meters),
        weight=torch.cat([weight for weight, _ in maps]),
        bias=torch.cat([bias for _, bias in maps]),
        differences=torch.cat(differences),
        change_of_probe=torch.repeat_interleave(torch.tensor([*map(len, differences)])),
        usual_log_length=usual,
        log_length_slack=torch.stack([_slack(each, usual) for each in probes]),
        is_of_light=torch.tensor([*is_of_light.values()]),
    )

    def highest(some: Tensor) -> Tensor:
        return corrector.readings(some, classifier.likeliest(some)).amax(0)

    for block in chain([examples.rows], map(rows.raw, rows.blocks())):
        # The margin is for another machine's rounding.
        corrector.limits = corrector.limits.maximum(1.01 * highest(block))
    for change, each in enumerate(probes):
        if _is_safe(change, corrector, classifier, examples.rows[held_out], labels[held_out]):
            corrector.ceilings[change] = CEILING_FACTOR * highest(each.changed)[change]
    return corrector


def _others(rows: UnitRows, held_out: Tensor) -> Tensor:
    """A shuffled sample without those, unless too few would be left."""
    sample = rows.raw(generator(0, "meters").permutation(sample_of(len(rows), _MOST_PLAIN_ROWS)))
    others = sample[linear(F.normalize(sample), F.normalize(held_out)).amax(1) < 1 - 1e-6]
    return others if len(others) >= FEWEST_IMAGES / 2 else sample


def _is_safe(
    change: int, corrector: Corrector, classifier: Classifier, rows: Tensor, labels: Tensor
) -> bool:
    """Whether its correction leaves each labelled class as it is. One class cannot show that."""
    if len(classifier.classes) < 2:
        return False
    is_changed = torch.arange(len(corrector.changes)) == change
    corrected = corrector(rows, is_changed[None])
    lost = classifier(rows).probabilities - classifier(corrected).probabilities
    is_member = F.one_hot(labels)
    return bool(((lost * is_member).sum(0) / is_member.sum(0)).max() <= MOST_SAFE_LOSS)


def _probes(
    images: int, classifier: Classifier, changes: Sequence[str], probe: Prober
) -> list[Probes]:
    def made(change: str, start: int, stop: int) -> Probes:
        drawn = generator(0, f"probes {change}").permutation(images)[start:stop]
        return probe(change, np.sort(drawn))

    first = [made(change, 0, FIRST_PROBES) for change in changes]
    harms = torch.stack([_harm(classifier, each) for each in first])
    counts = FURTHER_PROBES * F.normalize((harms - LEAST_HARM).clamp(min=0), p=1, dim=0)
    probes = []
    for change, begun, count in zip(changes, first, counts.tolist(), strict=True):
        more = made(change, FIRST_PROBES, min(MOST_PROBES, FIRST_PROBES + int(count)))
        probes.append(Probes(*map(torch.cat, zip(begun, more, strict=True))))
    return probes


def _harm(classifier: Classifier, probes: Probes) -> Tensor:
    """The mean share of probability that the change moves."""
    moved = classifier(probes.plain).probabilities - classifier(probes.changed).probabilities
    harm: Tensor = moved.abs().sum(1).mean() / 2
    return harm


def _meters(units: Tensor, shifts: Tensor) -> Tensor:
    """Fisher's discriminants, scaled to read 1 for their own shift."""
    centred = units - units.mean(0)
    covariance = linear(centred.T, centred.T) / len(units)
    ridge = METER_RIDGE * covariance.diagonal().mean() + 1e-9
    meters: Tensor = torch.linalg.solve(covariance + ridge * torch.eye(len(covariance)), shifts.T).T
    return meters / (meters * shifts).sum(1, keepdim=True).clamp(min=1e-6)


def _undoing(changed: Tensor, plain_mean: Tensor, plain_moments: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression of the probes' differences, in which as much weight of plain rows has 0.

    Its solution is a mixture of the differences. These are the weight and the bias of their shares.
    """
    count, width = changed.shape
    mean = (changed.mean(0) + plain_mean) / 2
    covariance = (linear(changed.T, changed.T) / count + plain_moments) / 2 - mean.outer(mean)
    covariance += MAP_RIDGE / count * torch.eye(width)
    weight = torch.linalg.solve(covariance, (changed - mean).T).T / (2 * count)
    return weight, 1 / (2 * count) - weight @ mean


def _slack(probes: Probes, usual: Tensor) -> Tensor:
    return (log_lengths(probes.changed) - usual).abs().quantile(_COVERED_SHARE)
