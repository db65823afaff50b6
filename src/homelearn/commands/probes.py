"""The images on which an 8-bit export is compared with the exact model."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.core.text import printable
from homelearn.data.framing import Framing
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Pixels
from homelearn.data.reading import Skipped, read_each
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.runs.folder import Run
from homelearn.tasks.unit_rows import sample_of

MOST_IMAGES = 200
# A detector takes far longer over each.
MOST_FOR_A_DETECTOR = 24
GENERATED = 32
FEWEST_IMAGES = 4


@dataclass(frozen=True)
class Probes:
    images: Tensor
    description: str


def encoder_probes(how: Preprocessing, data: object, run: Run | None) -> Probes:
    """Without `data`, a run's own serves, if it still lies where it did."""
    manifest = run.manifest() if run else None
    if data is None and manifest and manifest.images >= FEWEST_IMAGES:
        data = manifest.data if os.path.exists(manifest.data) else None
    if data is None:
        return _generated(GENERATED, (how.channels, how.size, how.size))
    source = open_source(data, how.tile, how.axes)
    return _drawn(source, MOST_IMAGES, lambda item: how.read(item)[None])


def detector_probes(framing: Framing, data: object) -> Probes:
    if data is None:
        return _generated(GENERATED // 4, (framing.preprocessing.channels, *framing.shape))
    source = open_source(data, axes=framing.preprocessing.axes)
    return _drawn(source, MOST_FOR_A_DETECTOR, lambda item: framing.read(item).tiles)


def _drawn(source: Source, most: int, read: Callable[[object], Pixels]) -> Probes:
    """`read` gives an image's tiles."""
    indices = sample_of(len(source), most).tolist()
    tiles = [own for _, own in read_each(source, indices, read, Skipped())]
    images = torch.from_numpy(np.concatenate(tiles))
    images = images[sample_of(len(images), most).tolist()]
    if len(images) < FEWEST_IMAGES:
        raise HomelearnError(f"Checking --int8 needs {FEWEST_IMAGES} images or more in --data.")
    # The card repeats this, and is passed on, so it gets no whole path.
    name = printable(os.path.basename(source.description))
    return Probes(images, f"{len(images)} images of {name}")


def _generated(count: int, shape: tuple[int, int, int]) -> Probes:
    """Clouds in 0..1, with detail at every scale, as photographs have."""
    log.warning("--int8 is checked on generated images. Your own would say more: give --data.")
    channels, *size = shape
    with seeded_torch(0, "generated images"):
        grids = [torch.randn(count, channels, side, side) for side in (1, 3, 9, 27, 81)]
    layers = [F.interpolate(grid, size, mode="bilinear") for grid in grids]
    return Probes((torch.stack(layers).sum(0) / 2).sigmoid(), f"{count} generated images")
