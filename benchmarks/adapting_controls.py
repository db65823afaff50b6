"""Other losses for the adapter's MLP, each tuned alike, on the default's own whitened features."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import homelearn
from homelearn.core.seeds import seeded_torch
from homelearn.fitting.assembling import assemble_adapter
from homelearn.models.adapter import Adapter
from homelearn.runs.folder import Run
from homelearn.settings.choices import Choices
from homelearn.settings.pretrained import fit_adapter_training
from homelearn.tasks.folds import assign_folds
from homelearn.tasks.scores import number_classes, score
from homelearn.training.hardware import Hardware
from homelearn.training.loop import run_steps

GRIDS = {
    "HOME, tuned": [{"weight": (w, 0.3 * w)} for w in (0.5, 2, 8)],
    "order 2 alone, tuned": [{"orders": (2,), "weight": w} for w in (0.5, 2, 8)],
    "Barlow Twins, tuned": [
        {"method": "barlow-twins", "redundancy": r} for r in (0.005, 0.02, 0.08)
    ],
    "VICReg, tuned": [{"method": "vicreg", "vicreg_weights": (25, 25, w)} for w in (1, 4, 16)],
    "SimCLR, tuned": [{"method": "simclr", "temperature": t} for t in (0.1, 0.2, 0.4)],
}


def retrained(run: Run, options: dict) -> Adapter:
    choices, manifest = Choices(options), run.manifest()
    settings = fit_adapter_training(
        choices, replace(run.settings, run=choices.run), manifest.images
    )
    assembly = assemble_adapter(run, settings, Hardware(torch.device("cpu")))
    with seeded_torch(settings.loop.seed, "control"):
        assembly.encoder.adapter.mlp.load_state_dict(
            Adapter(manifest.adapted.adapter).mlp.state_dict()
        )
    run_steps(assembly.trainer, assembly.views, None, math.inf, math.inf)
    return assembly.encoder.adapter.eval()


@torch.no_grad()
def three_scores(
    features: torch.Tensor, labels: torch.Tensor, is_test: torch.Tensor
) -> list[float]:
    scores = score(features, labels, is_test, shots=(5,))
    return [scores.knn_top1, scores.linear_top1, scores.few_labels_top1["5"]]


def a_fifth(labels: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(assign_folds(labels.numpy(), np.arange(len(labels))) == 0)


def whitened_features(run: Run, data: Path) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """What the adapter's MLP takes, with the labels, and which images are of the test split."""
    embedded, adapter = homelearn.embed(run, data), homelearn.load(run).adapter
    unrotated = torch.from_numpy(embedded.embeddings) @ adapter.rotation.T
    whitened = torch.nn.functional.normalize(unrotated[:, : adapter.spec.whitened_width])
    _, labels = number_classes(embedded.labels)
    return whitened, labels, torch.from_numpy(np.array(embedded.splits) == "test")


def controls(run: Run, data: Path) -> dict[str, dict]:
    """Each grid's winner has the best sum of the three scores on a fifth of the training images."""
    adapter = homelearn.load(run).adapter
    whitened, labels, is_test = whitened_features(run, data)
    is_validation = a_fifth(labels[~is_test])

    def validation_score(tried: tuple[dict, torch.Tensor]) -> float:
        return sum(three_scores(tried[1][~is_test], labels[~is_test], is_validation))

    bare = whitened @ adapter.rotation[: whitened.shape[1]]
    results = {"without the MLP": {"scores": three_scores(bare, labels, is_test)}}
    for name, grid in GRIDS.items():
        tried = [(options, retrained(run, options).combine(whitened).detach()) for options in grid]
        options, features = max(tried, key=validation_score)
        results[name] = {"scores": three_scores(features, labels, is_test), "options": options}
    return results
