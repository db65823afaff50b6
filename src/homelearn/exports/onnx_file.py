"""An ONNX graph with a free batch axis, and with the normalisation inside it."""

import importlib.util
import logging
import warnings
from pathlib import Path

import torch

from homelearn.core.files import replacing
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder


def write_onnx(path: Path, encoder: Encoder) -> None:
    channels, size = encoder.preprocessing.channels, encoder.preprocessing.size
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise HomelearnError("ONNX export needs: pip install onnx onnxscript")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with (
        replacing(path) as partial,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        torch.onnx.export(
            encoder,
            # A batch of 1 would be taken for a constant.
            (torch.zeros(2, channels, size, size),),
            partial,
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
