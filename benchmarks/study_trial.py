"""One trial of the study on higher orders: train, score, and audit the held-out embeddings."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from labelled import Labelled
from study_plan import Options, Trial
from timing import hardware
from torch import Tensor, nn

import homelearn
from homelearn.core.devices import choose_device
from homelearn.losses import HOMELoss, Loss, PredictabilityLoss
from homelearn.losses.base import invariance
from homelearn.methods.catalogue import METHODS
from homelearn.methods.loss_only import HOME
from homelearn.methods.options import HOMEOptions
from homelearn.models.heads import mlp
from homelearn.moments.inputs import standardise
from homelearn.runs.folder import Run
from homelearn.training.hardware import reusing_memory

VALIDATION_SHARE = 0.1
PREDICTABILITY_WEIGHT = 0.25


@dataclass(frozen=True)
class Study:
    data: dict[str, Path]
    work: Path
    epochs: int
    shared: Options
    """Options of `train` for every trial."""
    deadline: float
    """On the clock of `time.time`, which all processes share."""


class Variant(Loss):
    """HOME with a change that the product does not offer, unless the study finds it worthwhile."""

    def __init__(self, home: HOMELoss, kind: str) -> None:
        super().__init__()
        self.home, self.kind = home, kind
        self.predictability = PredictabilityLoss(PREDICTABILITY_WEIGHT)

    def _compute(self, views: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        if self.kind == "tanh":
            views = [standardise(z) for z in views]
            loss, parts = self.home._compute([z.tanh() for z in views])
            return loss - parts["invariance"] + invariance(views), parts
        loss, parts = self.home._compute(views)
        error = self.predictability._compute(views)[1]["prediction_error"]
        return loss - PREDICTABILITY_WEIGHT * error, parts | {"prediction_error": error}


@cache
def images_of(path: Path, on_test: bool) -> Labelled:
    if on_test:
        return Labelled.read(path)
    whole = images_of(path, True)
    images, labels = whole.training_images, whole.labels[~whole.is_test]
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    return Labelled(images, labels, order < VALIDATION_SHARE * len(images))


def attempt(study: Study, trial: Trial) -> dict[str, Any] | None:
    """The trial's result, or None if time ran out. Its run then continues in the next attempt."""
    if time.time() >= study.deadline:
        return None
    data = images_of(study.data[trial.data], trial.is_scored_on_test)
    out = study.work / "".join(filter(str.isalnum, trial.key))
    result = {"key": trial.key, "part": trial.part, "name": trial.name, "seed": trial.seed}
    result |= {"options": trial.options, "epochs": study.epochs * trial.length}
    try:
        run = _train(study, trial, data, out)
    except homelearn.HomelearnError as error:
        if "not finite" not in str(error):
            raise
        result["diverged"] = True
    else:
        if not run.is_finished:
            return None
        with reusing_memory(torch.device("cpu")):
            result |= _measure(run, data, study.shared["device"], trial.is_audited)
    shutil.rmtree(out)
    return result


def _train(study: Study, trial: Trial, data: Labelled, out: Path) -> Run:
    options = study.shared | trial.options | {"epochs": study.epochs * trial.length}
    options["max_time"] = min(1e9, max(0.0, study.deadline - time.time()))
    kind = options.pop("variant", None)

    def build(encoder: nn.Module, width: int, chosen: HOMEOptions) -> HOME:
        method = HOME(encoder, width, chosen)
        method.loss = Variant(method.loss, kind) if kind else method.loss
        return method

    with (
        patch.dict(METHODS, home=build),
        # It would be deleted unread, with the run.
        patch("homelearn.fitting.lifecycle.write_report"),
    ):
        return homelearn.train(data.training_images, out, seed=trial.seed, **options)


def _measure(run: Run, data: Labelled, device: str, audited: bool) -> dict[str, Any]:
    features = data.features(homelearn.load(run, device=device))
    result = data.scores(features) | {"seconds": run.metrics()[-1]["seconds"]}
    result |= {
        "hardware": hardware(choose_device(device)),
        "precision": run.settings.loop.precision,
    }
    if audited:
        # The loss acts on the projector's output, and users keep the encoder's.
        projector = mlp(features.shape[1], run.settings.method.head).eval().requires_grad_(False)
        state = run.checkpoint()["method"]
        projector.load_state_dict({k: state[f"projector.{k}"] for k in projector.state_dict()})
        held_out = features[data.is_test]
        result["audit"] = {"encoder": _excess(held_out), "projector": _excess(projector(held_out))}
    return result


def _excess(embeddings: Tensor) -> dict[str, float]:
    """Energies as multiples of what independent features would have."""
    audit = homelearn.audit(embeddings)
    tests = {"2": audit["orders"]["2"], "3": audit["orders"]["3"]}
    tests["3, whitened"] = audit["orders_whitened"]["3"]
    return {order: round(test["energy"] / test["null_energy"], 4) for order, test in tests.items()}
