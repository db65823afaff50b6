"""Weights and a configuration that `timm.create_model("local-dir:...")` loads as they are."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from homelearn.core.files import write_whole
from homelearn.models.backbones import AnyBackbone, ModuleBackbone, TimmBackbone
from homelearn.models.encoder import Encoder
from homelearn.models.timm_networks import has_class_token

ADAPTER_FORMAT = 1
STUDENT_HEAD_FORMAT = 2
_STOCK_STEM_STRIDE = 4
_NORM_EPSILON = 1e-5


def enlargement(backbone: AnyBackbone) -> int:
    """How many times a side the exported model needs each pixel repeated."""
    if not isinstance(backbone, TimmBackbone):
        return 1
    return _STOCK_STEM_STRIDE if backbone.stem == "3x3" else backbone.enlarge


def timm_facts(encoder: Encoder) -> dict[str, Any]:
    """What the card's code needs where the encoder is more than timm's model."""
    backbone = encoder.spec.backbone
    facts: dict[str, Any] = {}
    if encoder.student_head:
        middle_blocks = [block - 1 for block in encoder.student_head.spec.blocks]
        facts = {"student": True, "middle_blocks": middle_blocks}
    if not isinstance(backbone, TimmBackbone):
        return facts
    bands = backbone.bands(encoder.preprocessing.channels)
    if bands:
        facts["bands"] = bands
    if encoder.adapter:
        facts["blocks"] = [block - 1 for block in backbone.blocks]
        facts["middle"] = backbone.middle
        facts["class_token"] = bool(backbone.blocks) and has_class_token(encoder.backbone)
        facts["layers"] = len(encoder.adapter.spec.layers)
        facts["usual_length"] = encoder.adapter.spec.usual_length
    if encoder.pixel_encoder:
        facts["pixel_encoder"] = asdict(encoder.pixel_encoder.preprocessing)
    return facts


def write_timm_files(out: Path, encoder: Encoder) -> None:
    assert not isinstance(encoder.spec.backbone, ModuleBackbone)
    backbone = encoder.spec.backbone.as_timm()
    preprocessing = encoder.preprocessing
    weights = {name: value.contiguous() for name, value in encoder.backbone.state_dict().items()}
    arguments = dict(backbone.arguments)
    if backbone.stem == "3x3":
        weights = _in_stock_stem(weights)
        arguments = arguments | {"replace_stem_pool": True}
    size = preprocessing.size * enlargement(backbone)
    config = {
        "architecture": backbone.name.partition(".")[0],
        "num_classes": 0,
        "model_args": arguments,
        "pretrained_cfg": {
            "input_size": [arguments["in_chans"], size, size],
            "fixed_input_size": backbone.fixed_size,
            "interpolation": "bilinear" if size == preprocessing.size else "nearest",
            "crop_pct": 1.0,
            "crop_mode": "squash",
            "mean": preprocessing.mean,
            "std": preprocessing.std,
            "num_classes": 0,
        },
    }
    write_whole(out / "model.safetensors", safetensors.torch.save(weights))
    write_whole(out / "config.json", json.dumps(config, indent=1))
    if encoder.adapter:
        added = {name: value.contiguous() for name, value in encoder.adapter.state_dict().items()}
        if encoder.pixel_encoder:
            added["resizing"] = encoder.resizing
            write_timm_files(out / "pixel-encoder", encoder.pixel_encoder)
        metadata = {"homelearn_format": str(ADAPTER_FORMAT)}
        write_whole(out / "adapter.safetensors", safetensors.torch.save(added, metadata))
    if encoder.student_head:
        metadata = {"homelearn_format": str(STUDENT_HEAD_FORMAT)}
        head = safetensors.torch.save(encoder.student_head.state_dict(), metadata)
        write_whole(out / "head.safetensors", head)


def _in_stock_stem(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The 3×3 stem, restated exactly in a stem that timm's ResNet can build by its arguments.

    With each pixel repeated 4 times, output 2i + 1 of the stock 7×7 convolution of stride 2
    covers pixels i − 1, i and i + 1, at taps 0, 1 and 5. The convolution that stands in for the
    pooling then picks just those outputs, and its batch norm is the identity.
    """
    small = weights["conv1.weight"]
    width = len(small)
    taps = torch.tensor([0, 1, 5])
    large = small.new_zeros(*small.shape[:2], 7, 7)
    large[:, :, taps[:, None], taps] = small
    picker = small.new_zeros(width, width, 3, 3)
    picker[:, :, 2, 2] = torch.eye(width)
    return {
        **weights,
        "conv1.weight": large,
        "maxpool.0.weight": picker,
        "maxpool.1.weight": torch.ones(width),
        "maxpool.1.bias": torch.zeros(width),
        "maxpool.1.running_mean": torch.zeros(width),
        "maxpool.1.running_var": torch.full((width,), 1 - _NORM_EPSILON),
        "maxpool.1.num_batches_tracked": torch.tensor(0),
    }
