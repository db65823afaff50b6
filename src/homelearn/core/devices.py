"""Choosing a device, and moving small tensors to it."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from homelearn.core.messages import log
from homelearn.errors import HomelearnError, explained

# The last three are Windows'.
_OUT_OF_MEMORY = re.compile(
    "out of memory|allocate memory|bad_alloc|not enough memory|bad allocation|paging file is too"
)


def choose_device(name: str = "auto") -> torch.device:
    counts = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name == "auto":
        if counts["cuda"]:
            try:
                return choose_device("cuda")
            except HomelearnError as error:
                _warn_once(f"{error} The CPU is used instead.")
        name = "mps" if counts["mps"] else "cpu"

    kind, _, index = name.partition(":")
    if kind not in counts or (index and not index.isdigit()):
        raise HomelearnError(
            f"--device cannot be {name!r}. Choose from auto, cpu, cuda, cuda:1, mps."
        )
    if kind == "cuda" and not index:
        index = os.environ.get("LOCAL_RANK", "0")
    if int(index or 0) >= counts[kind]:
        raise HomelearnError(
            f"--device {name} is not available: torch finds {counts[kind]} of them."
        )
    if kind != "cuda":
        return torch.device(kind)

    # torch counts cards that its build has no kernels for, and those whose driver is too old.
    with explained(f"This torch cannot run on cuda:{index}", RuntimeError, AssertionError):
        device = torch.device(kind, int(index))
        _try_kernel(device)
    return device


def _try_kernel(device: torch.device) -> None:
    ones = torch.ones(2, 2, device=device)
    (ones @ ones).sum().item()


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has a type for it. MPS and the CPU have only words."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return bool(_OUT_OF_MEMORY.search(str(error)))


def in_parts(work: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """`work` on `size` rows at a time, or on fewer if the device runs out of memory."""
    try:
        return torch.cat([work(part) for part in rows.split(size)])
    except RuntimeError as error:
        if min(size, len(rows)) == 1 or not is_out_of_memory(error):
            raise
    return in_parts(work, rows, min(size, len(rows)) // 2)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Without making CUDA wait. Elsewhere, such a copy could outlive its source."""
    if device.type == "cuda" and tensor.is_cpu:
        # From pageable memory, the copy would make the host wait after all.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def constants(values: Sequence[Sequence[float]], like: Tensor) -> Tensor:
    """On the device of `like`, and of its type."""
    if torch.compiler.is_compiling():
        # A graph can neither pin memory nor replay a copy from the host. These become literals.
        scalars = [like.new_full((), value) for row in values for value in row]
        return torch.stack(scalars).view(len(values), -1)
    return send(torch.tensor(values, dtype=like.dtype), like.device)
