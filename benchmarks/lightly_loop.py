"""A training loop made of lightly's parts, in the manner of its PyTorch examples.

That means a Pillow transform for each image in a DataLoader, one forward pass a view, and plain
SGD. They use float32; `mixed_precision` adds autocast, to compare like with like.
"""

import copy
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import interleaved
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

from homelearn.augment.options import AugmentOptions
from homelearn.data.images.preprocessing import Preprocessing

# Importing lightly would otherwise ask its makers' server for the latest version.
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"

from lightly import transforms
from lightly.data import LightlyDataset
from lightly.loss import BarlowTwinsLoss, NTXentLoss
from lightly.models.modules import BarlowTwinsProjectionHead, SimCLRProjectionHead

LEARNING_RATE = 0.06
EXAMPLE_BATCH_SIZE = 256

Transform = Callable[[Image.Image], list[Tensor]]


class InMemory(Dataset):
    """Decoded images, held as torchvision's CIFAR10 holds them."""

    def __init__(self, images: np.ndarray, transform: Transform) -> None:
        self.images, self.transform = images, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[list[Tensor]]:
        return (self.transform(Image.fromarray(self.images[index])),)


def dataset_of(images: np.ndarray | Path, transform: Transform) -> Dataset:
    if isinstance(images, Path):
        return LightlyDataset(str(images), transform=transform)
    return InMemory(images, transform)


def loader_of(dataset: Dataset, batch_size: int, workers: int, steps: int) -> DataLoader:
    """Each pass gives `steps` batches, so no worker runs ahead while something else is timed."""
    sampler = RandomSampler(dataset, num_samples=steps * batch_size)
    return DataLoader(
        dataset, batch_size, sampler=sampler, num_workers=workers, persistent_workers=workers > 0
    )


def transform_like(options: AugmentOptions) -> Transform:
    """The augmentations of our `photo` preset, at the same strengths."""
    shared = {
        "input_size": options.crop_size,
        "min_scale": options.min_crop,
        "hf_prob": options.flip,
        "cj_prob": options.jitter,
        "cj_bright": options.brightness,
        "cj_contrast": options.contrast,
        "cj_sat": options.saturation,
        "cj_hue": options.hue,
        "random_gray_scale": options.greyscale,
        "gaussian_blur": options.blur,
    }
    return transforms.BYOLTransform(
        transforms.BYOLView1Transform(**shared, solarization_prob=0.0),
        transforms.BYOLView2Transform(**shared, solarization_prob=options.solarise),
    )


def example(
    name: str, features: int, preprocessing: Preprocessing
) -> tuple[nn.Module, nn.Module, Transform]:
    """The head, the loss and the transform of lightly's CIFAR-10 example of that name."""
    normalize = {"mean": list(preprocessing.mean), "std": list(preprocessing.std)}
    small = {"input_size": 32, "gaussian_blur": 0.0, "normalize": normalize}
    if name == "SimCLR":
        head = SimCLRProjectionHead(features, 512, 128)
        return head, NTXentLoss(), transforms.SimCLRTransform(**small)
    views = transforms.BYOLView1Transform(**small), transforms.BYOLView2Transform(**small)
    head = BarlowTwinsProjectionHead(features, 2048, 2048)
    return head, BarlowTwinsLoss(), transforms.BYOLTransform(*views)


class Loop:
    def __init__(
        self,
        network: nn.Module,
        device: torch.device,
        loss: nn.Module | None = None,
        mixed_precision: bool = False,
    ) -> None:
        self.network, self.device = network.to(device).train(), device
        self.loss, self.mixed_precision = loss or BarlowTwinsLoss(), mixed_precision
        self.optimiser = torch.optim.SGD(network.parameters(), lr=LEARNING_RATE)

    def step(self, batch: Sequence) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision):
            outputs = [self.network(view.to(self.device)) for view in batch[0]]
        self.loss(*(output.float() for output in outputs)).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()

    def through(self, loader: DataLoader) -> None:
        for batch in loader:
            self.step(batch)

    def best_workers(self, dataset: Dataset, batch_size: int, steps: int) -> int:
        """The fastest number of loader processes, tried on a copy of the network."""
        cores = torch.get_num_threads()
        counts = sorted({0, 1, 2, 4} if cores <= 2 else {cores // 2, cores - 1, cores})
        trial = Loop(copy.deepcopy(self.network), self.device, self.loss, self.mixed_precision)
        turns = {
            str(count): partial(trial.through, loader_of(dataset, batch_size, count, steps))
            for count in counts
        }
        seconds = interleaved(turns, 1, self.device)
        return int(min(seconds, key=seconds.get))
