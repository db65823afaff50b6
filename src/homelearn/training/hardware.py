"""The device, the precision and the processes that training runs on."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

import psutil
import torch
import torch.distributed as dist

from homelearn.core.devices import choose_device
from homelearn.core.ranks import Ranks
from homelearn.errors import is_shared
from homelearn.training.options import Precision

# The other processes wait while the first decodes the whole data set.
_PATIENCE = timedelta(hours=12)
# The numbers of `mallopt`'s parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# CUDA's major compute capabilities. Volta's includes Turing, and so the T4.
_VOLTA = 7
_AMPERE = 8


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    ranks: Ranks = field(default_factory=Ranks)

    def memory(self) -> int:
        """The device's, in bytes."""
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        if self.device.type == "mps":
            return int(torch.mps.recommended_max_memory())
        return psutil.virtual_memory().total

    def precision(self, asked: Precision) -> Precision:
        """Only what the hardware has: emulated, bfloat16 is many times slower."""
        if asked != "auto":
            return asked
        if self.device.type == "cuda":
            generation, _ = torch.cuda.get_device_capability(self.device)
            if generation >= _AMPERE:
                return "bfloat16"
            if generation == _VOLTA:
                return "float16"
        if self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
            return "bfloat16"
        return "float32"

    def autocast(self, asked: Precision) -> torch.autocast:
        precision = self.precision(asked)
        dtype = torch.float16 if precision == "float16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=precision != "float32")


@contextmanager
def claim(device_name: str) -> Iterator[Hardware]:
    """The hardware, joined to the other processes if torchrun started several."""
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    device = choose_device(device_name)
    if several and device.type == "mps":
        device = torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    must_leave_group = False
    if several and not dist.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=_PATIENCE)
        must_leave_group = True
    try:
        yield Hardware(device, Ranks.joined())
    except Exception as error:
        if not is_shared(error):
            # Leaving the group would wait for the others, which are waiting for this process.
            must_leave_group = False
        raise
    finally:
        if must_leave_group:
            dist.destroy_process_group()


@contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """Have glibc keep freed blocks. Otherwise every CPU step pays to fault its pages in again."""
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # These are the values at which glibc's own adaptive thresholds settle.
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
