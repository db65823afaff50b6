"""What all stored files share: a format's number, and a message that names a damaged one."""

import pickle
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from homelearn.errors import HomelearnError, explained


def check_format(path: Path, stored: int, newest: int) -> None:
    if stored > newest:
        raise HomelearnError(
            f"{path} has format {stored}, and this homelearn reads up to {newest}. "
            "Upgrade homelearn."
        )


def tensor_bytes(tensors: Mapping[str, Tensor], format: int, **facts: str) -> bytes:
    plain = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in tensors.items()}
    return safetensors.torch.save(plain, {"format": str(format), **facts})


def read_tensors(file: Path, newest: int) -> tuple[dict[str, Tensor], dict[str, str]]:
    """And the facts that were stored with them."""
    with damage_named(file), safetensors.safe_open(file, "pt") as stored:
        check_format(file, int(stored.metadata()["format"]), newest)
        return {name: stored.get_tensor(name) for name in stored.keys()}, stored.metadata()  # noqa: SIM118


def damage_named(file: Path) -> AbstractContextManager[None]:
    plain = (ValueError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError)
    problem = f"{file} is damaged, or was not written by homelearn"
    return explained(problem, *plain, msgspec.ValidationError, safetensors.SafetensorError)
