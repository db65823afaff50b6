"""`load`: a run's encoder, a saved classifier, or a saved detector."""

from pathlib import Path
from typing import Any

from torch import nn

from homelearn.collection.reader import open_encoder
from homelearn.core.files import PathLike
from homelearn.runs.detector_folder import is_detector, load_detector
from homelearn.runs.folder import Run
from homelearn.runs.model_folder import is_model, load_model


def load(
    run: PathLike, *, device: str = "cpu", network: nn.Module | None = None, initial: bool = False
) -> Any:
    """A run's `Encoder`, in evaluation mode; with `initial`, before training or as published.

    A folder that `predict` saved gives an `ImageClassifier`, and one that `detect` saved a
    `Detector`. If the run trained your own module, pass one of that class as `network`.
    """
    if is_detector(Path(run)):
        return load_detector(Path(run), device)
    if is_model(Path(run)):
        return load_model(Path(run), device, network)
    return open_encoder(Run(run, network), device, initial).built()
