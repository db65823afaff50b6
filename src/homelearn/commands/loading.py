"""`load`: a run's encoder."""

from torch import nn

from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.embeddings.computing import Embedder
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run


def load(
    run: PathLike, *, device: str = "cpu", network: nn.Module | None = None, initial: bool = False
) -> Encoder:
    """A run's encoder, in evaluation mode; with `initial`, before training or as published.

    If the run trained your own module, pass one of that class as `network`.
    """
    run = Run(run, network)
    encoder = run.encoder(device, initial)
    if not (initial or run.is_finished):
        step, steps = run.saved_step(), run.manifest().steps
        log.warning(f"{run} is unfinished: this is its encoder at step {step} of {steps}.")
    return encoder


def embedder(
    run: PathLike, device: str, network: nn.Module | None, initial: bool = False
) -> Embedder:
    """The same, with the run's store of embeddings."""
    encoder = load(run, device=device, network=network, initial=initial)
    return Embedder(encoder, Run(run).store_folder, "initial" if initial else "trained")
