"""Choosing a device, and moving small tensors to it."""

import os

import torch
from torch import Tensor

from homelearn.errors import HomelearnError


def choose_device(name: str = "auto") -> torch.device:
    counts = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name == "auto":
        name = next(kind for kind, count in counts.items() if count)
    kind, _, index = name.partition(":")
    if kind not in counts or not (index.isdigit() or not index):
        raise HomelearnError(
            f"--device cannot be {name!r}. Choose from auto, cpu, cuda, cuda:1, mps."
        )
    if kind == "cuda":
        index = index or os.environ.get("LOCAL_RANK", "0")
    if int(index or 0) >= counts[kind]:
        raise HomelearnError(
            f"--device {name} is not available: torch finds {counts[kind]} of them."
        )
    return torch.device(kind, int(index)) if kind == "cuda" else torch.device(kind)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Without making CUDA wait. Elsewhere, such a copy could outlive its source."""
    return tensor.to(device, non_blocking=device.type == "cuda")
