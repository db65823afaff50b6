"""A classifier from few labels, with calibrated confidence and an estimate of its accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.tasks.folds import assign_folds
from homelearn.tasks.knn import accuracy
from homelearn.tasks.probe import Features, Probe, ProbeFitter
from homelearn.tasks.scores import number_classes

# The label smoothing keeps a few perfectly classified labels from implying certainty.
_SHARPNESSES = torch.logspace(-1, 1, 41)


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    probe: Probe
    sharpness: float
    accuracy: float | None
    """Cross-validated, in percent. None where no class has two labels."""

    def probabilities(self, features: Features) -> Tensor:
        return (self.sharpness * self.probe(features)).softmax(1)


def fit_classifier(
    features: Features, names: Sequence[str | None], groups: Sequence[str | None] | None = None
) -> Classifier:
    classes, labels = number_classes(names)
    fitter = ProbeFitter(features := torch.as_tensor(features))
    probe = fitter.fit(features, labels, len(classes))
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups))
    held_out = torch.full((len(labels), len(classes)), -torch.inf)
    for fold in folds.unique():
        if (rest := folds != fold).any():
            held_out[~rest] = fitter.fit(features[rest], labels[rest], len(classes))(
                features[~rest]
            )

    # A class's only label cannot be tested: without it, the class is unknown.
    testable = held_out[torch.arange(len(labels)), labels] > -torch.inf
    if not testable.any():
        return Classifier(classes, probe, 1.0, None)
    scores, truth = held_out[testable], labels[testable]
    floored = torch.maximum(scores, scores.amax(1, keepdim=True) - 30)
    smoothing = 1 / (len(truth) + 2)
    losses = [F.cross_entropy(s * floored, truth, label_smoothing=smoothing) for s in _SHARPNESSES]
    sharpness = float(_SHARPNESSES[torch.stack(losses).argmin()])
    return Classifier(classes, probe, sharpness, accuracy(scores, truth))
