"""A trained encoder together with its preprocessing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.core.seeds import seeded_torch
from homelearn.data.decode import Pixels, decode
from homelearn.data.opening import open_source
from homelearn.data.preprocessing import Preprocessing
from homelearn.data.reading import Skipped, read_each
from homelearn.data.source import Source
from homelearn.errors import HomelearnError
from homelearn.networks.encoders import OWN, build_encoder, lay_out
from homelearn.runs.folder import Run
from homelearn.terminal import say
from homelearn.training.hardware import choose_device

T = TypeVar("T")

_PIXELS_A_BATCH = 2**18


class Encoder(nn.Module):
    """Maps (N, C, S, S) images in 0..1 to (N, D). `embed` also reads, resizes and scales them."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing, features: int) -> None:
        super().__init__()
        self.network, self.preprocessing, self.features = network, preprocessing, features

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.network(self.preprocessing.normalise(images))
        return features

    @property
    def batch_size(self) -> int:
        return max(8, _PIXELS_A_BATCH // self.preprocessing.size**2)

    def embed(self, images: object) -> NDArray[np.float32]:
        """(N, D) float32 for paths, PIL images, arrays, tensors, a Dataset or a folder.

        An unreadable image is an error, so that row i always belongs to image i.
        """
        none = np.empty((0, self.features), np.float32)
        if isinstance(images, list | tuple) and not images:
            return none
        source = open_source(images)
        batches = self.stream(source, range(len(source)), Skipped(tolerated=0))
        return np.concatenate([none, *(features.numpy() for _, features in batches)])

    def stream(
        self, source: Source, indices: Sequence[int], skipped: Skipped
    ) -> Iterator[tuple[list[int], Tensor]]:
        """The readable images' indices and features, a batch at a time."""

        def prepared(item: object) -> Pixels:
            return self.preprocessing.prepare(decode(item))

        for kept, images in self.batches(source, indices, prepared, skipped):
            yield kept, self.frozen(torch.from_numpy(np.stack(images)))

    def batches(
        self, source: Source, indices: Sequence[int], work: Callable[[object], T], skipped: Skipped
    ) -> Iterator[tuple[list[int], list[T]]]:
        results = read_each(source, indices, work, skipped)
        while batch := list(islice(results, self.batch_size)):
            yield [index for index, _ in batch], [result for _, result in batch]

    @torch.no_grad()
    def frozen(self, images: Tensor) -> Tensor:
        """Features in float32 on the CPU. The module's mode and buffers stay as they were."""
        like = next(self.parameters(), images)
        with _evaluating(self), torch.autocast(like.device.type, enabled=False):
            features: Tensor = self(images.to(like).contiguous())
        return features.float().cpu()


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def load(
    run: str | os.PathLike[str],
    *,
    device: str = "cpu",
    network: nn.Module | None = None,
    initial: bool = False,
) -> Encoder:
    """A run's encoder, in evaluation mode; with `initial`, as it was before training.

    If the run trained your own module, pass one of that class as `network`.
    """
    folder = Run(run)
    manifest = folder.manifest()
    if network is None:
        if manifest.architecture.name == OWN:
            raise HomelearnError(
                f"{folder.path} trained your own module, so it opens only in Python, as in "
                "homelearn.load(run, network=YourModule())."
            )
        with seeded_torch(0, "unused weights"):
            network = build_encoder(manifest.architecture)
    try:
        network.load_state_dict(folder.weights(initial))
    except RuntimeError as error:
        raise HomelearnError(f"The weights in {folder.path} do not fit: {error}") from error
    if not initial and (step := folder.saved_step()) < manifest.steps:
        say(f"{folder.path} is unfinished: this is its encoder at step {step} of {manifest.steps}.")
    lay_out(network, manifest.settings.encoder)
    encoder = Encoder(network, manifest.preprocessing, manifest.features)
    return encoder.to(choose_device(device)).eval()
