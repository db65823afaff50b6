"""Train an image encoder without labels, see whether that worked, and take it with you."""

import importlib
from typing import TYPE_CHECKING, Any

from homelearn.errors import CollapseWarning, HomelearnError

if TYPE_CHECKING:
    from homelearn.diagnostics.auditing import audit
    from homelearn.runs.encoder import load
    from homelearn.runs.evaluating import evaluate
    from homelearn.runs.training import train

__version__ = "0.1.0"
__all__ = ["CollapseWarning", "HomelearnError", "audit", "evaluate", "load", "train"]

# These load on first use, so that the losses and `--help` do not pay for timm and the rest.
_LAZY = {
    "audit": "diagnostics.auditing",
    "evaluate": "runs.evaluating",
    "load": "runs.encoder",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'homelearn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"homelearn.{_LAZY[name]}"), name)
