"""An ONNX graph with a free batch axis, and with the normalisation inside it."""

import importlib.util
import logging
import warnings
from pathlib import Path

import torch
from torch import nn

from homelearn.errors import HomelearnError


def check_installed(*packages: str) -> None:
    if not all(map(importlib.util.find_spec, packages)):
        raise HomelearnError(f"ONNX export needs: pip install {' '.join(packages)}")


def write_onnx(
    path: Path, model: nn.Module, shape: tuple[int, int, int], outputs: list[str]
) -> None:
    """`shape` is that of one image."""
    check_installed("onnx", "onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        torch.onnx.export(
            model,
            # A batch of 1 would be taken for a constant.
            (torch.zeros(2, *shape),),
            path,
            input_names=["images"],
            output_names=outputs,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
