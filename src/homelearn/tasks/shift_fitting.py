"""Fitting a `Corrector` to probes: images that were embedded as they are, and after a change."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.seeds import generator
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.shift import Corrector
from homelearn.tasks.unit_rows import Indices, UnitRows, sample_of

FEWEST_IMAGES = 16
# Each change gets the first. The rest go to the changes that disturb the classifier.
FIRST_PROBES = 32
FURTHER_PROBES = 500
MOST_PROBES = 256
LEAST_HARM = 0.03
MOST_SAFE_HARM = 0.08
# Of the mean variance.
METER_RIDGE = 0.3
# Of one probe's squared length.
MAP_RIDGE = 0.3
LEAST_LIMIT = 0.5
_MOST_PLAIN_ROWS = 4096
_COVERED_SHARE = 0.97

Prober = Callable[[str, Indices], Tensor]
"""The rows of these images after that change."""


class Probes(NamedTuple):
    plain: Tensor
    changed: Tensor


@torch.no_grad()
def fit_corrector(
    rows: UnitRows, classifier: Classifier, is_of_light: Mapping[str, bool], probe: Prober
) -> Corrector:
    """`is_of_light` names the changes."""
    changes = list(is_of_light)
    probes = _probes(rows, classifier, changes, probe)
    plain = rows.raw(generator(0, "meters").permutation(sample_of(len(rows), _MOST_PLAIN_ROWS)))
    units = F.normalize(plain)
    classes = classifier.likeliest(plain)
    differences = [F.normalize(each.plain) - F.normalize(each.changed) for each in probes]
    shifts = -torch.stack([each.mean(0) for each in differences])

    # A meter reads too evenly on the rows that it was fitted to.
    half = len(units) // 2
    trial_means = _class_means(units[:half], classes[:half], classifier)
    held_out = linear((units - trial_means[classes])[half:], _meters(units[:half], shifts))
    meters = _meters(units, shifts)
    moments = linear(units.T, units.T) / len(units)
    maps = [_undoing(F.normalize(each.changed), units.mean(0), moments) for each in probes]
    usual = _log_lengths(plain).median()
    corrector = Corrector(
        changes,
        meters=meters,
        class_means=_class_means(units, classes, classifier),
        spreads=held_out.square().mean(0).sqrt().clamp(min=1e-3),
        limits=torch.full((len(changes),), LEAST_LIMIT),
        echoes=linear(shifts, meters),
        weight=torch.cat([weight for weight, _ in maps]),
        bias=torch.cat([bias for _, bias in maps]),
        differences=torch.cat(differences),
        change_of_probe=torch.repeat_interleave(torch.tensor([len(each) for each in differences])),
        usual_log_length=usual,
        log_length_slack=torch.stack([_slack(each) for each in probes]),
        is_of_light=torch.tensor([*is_of_light.values()]),
    )
    for block in map(rows.raw, rows.blocks()):
        highest = corrector.readings(block, classifier.likeliest(block)).amax(0)
        # The margin is for another machine's rounding.
        corrector.limits = corrector.limits.maximum(1.01 * highest)
    # Where a change tells the labelled classes apart, a single image cannot be known to have it.
    for change, is_changed in enumerate(torch.eye(len(changes), dtype=torch.bool)):
        some = plain[:MOST_PROBES]
        if _harm(classifier, Probes(some, corrector(some, is_changed[None]))) > MOST_SAFE_HARM:
            corrector.limits[change] = torch.inf
    return corrector


def _probes(
    rows: UnitRows, classifier: Classifier, changes: Sequence[str], probe: Prober
) -> list[Probes]:
    def made(change: str, start: int, stop: int) -> Probes:
        indices = np.sort(generator(0, f"probes {change}").permutation(len(rows))[start:stop])
        plain = rows.raw(indices)
        return Probes(plain, probe(change, indices) if len(indices) else plain)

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


def _class_means(units: Tensor, classes: Tensor, classifier: Classifier) -> Tensor:
    """With the mean of all as one row more."""
    is_member = F.one_hot(classes, len(classifier.classes)).float()
    return (is_member.T @ units + units.mean(0)) / (is_member.sum(0)[:, None] + 1)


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


def _slack(probes: Probes) -> Tensor:
    moved = _log_lengths(probes.changed) - _log_lengths(probes.plain)
    return moved.abs().quantile(_COVERED_SHARE)


def _log_lengths(rows: Tensor) -> Tensor:
    lengths: Tensor = rows.norm(dim=1)
    return lengths.clamp(min=1e-15).log()
