"""Random numbers as functions of (seed, purpose, position), so that a resumed run is exact."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch


def generator(seed: int, purpose: str, *position: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), *position, seed])


@contextmanager
def seeded_torch(
    seed: int, purpose: str, *position: int, device: "torch.device | None" = None
) -> Iterator[None]:
    """Seed torch's generators, which layers draw from, and give the caller's back afterwards."""
    # Listing images needs no torch, which takes seconds to import.
    import torch

    torch_seed = int(generator(seed, purpose, *position).integers(2**63))
    kind = "cpu"
    accelerators = []
    if device is not None and device.type != "cpu":
        kind = device.type
        accelerators = [device.index or 0]
    with torch.random.fork_rng(accelerators, device_type=kind):
        torch.default_generator.manual_seed(torch_seed)
        if accelerators:
            getattr(torch, kind).manual_seed(torch_seed)
        yield
