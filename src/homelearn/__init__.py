"""Train an image encoder without labels, see whether that worked, and take it with you."""

import importlib
from typing import TYPE_CHECKING, Any

from homelearn.errors import CollapseWarning, HomelearnError

if TYPE_CHECKING:
    from homelearn.commands.auditing import audit as audit
    from homelearn.commands.checking import check as check
    from homelearn.commands.clustering import cluster as cluster
    from homelearn.commands.comparing import compare as compare
    from homelearn.commands.demo import demo as demo
    from homelearn.commands.detecting import detect as detect
    from homelearn.commands.embedding import embed as embed
    from homelearn.commands.evaluating import evaluate as evaluate
    from homelearn.commands.exporting import export as export
    from homelearn.commands.inspecting import inspect as inspect
    from homelearn.commands.loading import load as load
    from homelearn.commands.predicting import predict as predict
    from homelearn.commands.reporting import report as report
    from homelearn.commands.searching import open_search as open_search
    from homelearn.commands.searching import search as search
    from homelearn.commands.selecting import select as select
    from homelearn.commands.training import train as train
    from homelearn.labelling.serving import label as label

# These load on first use, so that the losses and `--help` do not pay for timm and the rest.
_COMMANDS = {
    "audit": "auditing",
    "check": "checking",
    "cluster": "clustering",
    "compare": "comparing",
    "demo": "demo",
    "detect": "detecting",
    "embed": "embedding",
    "evaluate": "evaluating",
    "export": "exporting",
    "inspect": "inspecting",
    "label": "serving",
    "load": "loading",
    "open_search": "searching",
    "predict": "predicting",
    "report": "reporting",
    "search": "searching",
    "select": "selecting",
    "train": "training",
}

__version__ = "0.2.0"
__all__ = ["CollapseWarning", "HomelearnError"]
__all__ += _COMMANDS


def __getattr__(name: str) -> Any:
    if name not in _COMMANDS:
        raise AttributeError(f"module 'homelearn' has no attribute {name!r}")
    package = "labelling" if name == "label" else "commands"
    return getattr(importlib.import_module(f"homelearn.{package}.{_COMMANDS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
