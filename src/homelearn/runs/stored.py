"""What all stored files share: a format's number, a digest, and a message that names damage."""

import hashlib
import json
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from homelearn.errors import HomelearnError, explained

DETECTOR_FILE = "detector.safetensors"
_DIGEST = "sha256"
# A safetensors file begins with the length of its JSON header, in this many bytes.
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class StoredTensors:
    tensors: dict[str, Tensor]
    facts: dict[str, str]
    digest: str
    """Of the tensors and the facts."""


def check_format(path: Path, stored: int, newest: int) -> None:
    if stored > newest:
        raise HomelearnError(
            f"{path} has format {stored}, and this homelearn reads up to {newest}. "
            "Upgrade homelearn."
        )


def tensor_bytes(tensors: Mapping[str, Tensor], format: int, **facts: str) -> bytes:
    """A safetensors file that holds its own digest."""
    plain = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    facts["format"] = str(format)
    return safetensors.torch.save(plain, facts | {_DIGEST: _digest(plain, facts)})


def read_tensors(file: Path, newest: int, content: bytes | None = None) -> StoredTensors:
    """`content` is the file's, if it was read already. Files of release 0.2.0 have no digest."""
    content = file.read_bytes() if content is None else content
    with damage_named(file):
        tensors = safetensors.torch.load(content)
        header_end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
        facts = json.loads(content[_LENGTH_BYTES:header_end]).get("__metadata__") or {}
        expected = facts.pop(_DIGEST, None)
        # Weights that another program saved say "pt" here.
        if facts.get("format", "").isdecimal():
            check_format(file, int(facts["format"]), newest)
        digest = _digest(tensors, facts)
        if expected not in (None, digest):
            raise ValueError("its content does not match its digest")
    return StoredTensors(tensors, facts, digest)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


def damage_named(file: Path) -> AbstractContextManager[None]:
    plain = (ValueError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError)
    problem = f"{file} is damaged, or was not written by homelearn"
    of_libraries = (msgspec.ValidationError, safetensors.SafetensorError, zipfile.BadZipFile)
    return explained(problem, *plain, *of_libraries)


def _digest(tensors: Mapping[str, Tensor], facts: Mapping[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
