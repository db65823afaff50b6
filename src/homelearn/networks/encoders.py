"""Building an encoder: any timm model, fitted to the image size, or our small one."""

import copy
import difflib
import inspect
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import timm
import torch
import torch.nn.functional as F
from timm.models import ResNet
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from homelearn.errors import HomelearnError

SMALL = "small"
OWN = "own"

# At this size and under, an ImageNet stem would throw away most of the picture at once.
SMALL_IMAGE = 64
_PATCHES_A_SIDE = 8


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build an encoder again. A run stores it, so defaults can move on."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    stem: Literal["standard", "3x3"] = "standard"
    enlarge: int = 1
    """Repeat each pixel this many times a side, which undoes the stride of any other stem."""
    fixed_size: bool = False


def small_architecture(channels: int, crop_size: int, whitened: bool) -> Architecture:
    """Strided 3×3 convolutions and one wide layer after pooling: much accuracy for little CPU.

    It is declared through timm's generic block builder, so that plain timm can load an export.
    """
    # One halving after another, until a training view is about 2 cells a side.
    depth = max(2, round(math.log2(crop_size)) - 2)
    layers = [(min(256, 64 * 2**index), 2) for index in range(depth)]
    if whitened and depth == 3:
        # Whitened, the plain layout stops gaining before its budget ends, and finer maps do not.
        # Other sizes have not been measured.
        layers = [(64, 2), (128, 1), (256, 2)]
    blocks = [
        {
            "block_type": "cn",
            "out_chs": width,
            "stride": stride,
            "kernel_size": 3,
            "act_layer": None,
        }
        for width, stride in layers
    ]
    arguments = {
        "in_chans": channels,
        "stem_size": 32,
        "stem_bias": False,
        "block_args": [[block] for block in blocks],
        "num_features": 1024,
        "use_msfa": False,
        "norm_layer": "batchnorm2d",
        "act_layer": "relu",
    }
    return Architecture("mobilenetv5_base", arguments)


def published_config(name: str) -> dict[str, Any]:
    """timm's facts on a model's published weights: their input size, mean and so on."""
    config: Any = _create(name, {}, pretrained=False).pretrained_cfg
    return dict(config)


def timm_architecture(name: str, channels: int, size: int, pretrained: bool) -> Architecture:
    arguments: dict[str, Any] = {"in_chans": channels}
    model = _create(name, arguments, pretrained=False)
    if ":" in name:
        # A run must open without the hub or the folder that its encoder came from.
        resolved = timm.models.resolve_model_input_args(name)
        name, _ = resolved.pop("model_name"), resolved.pop("pretrained_cfg")
        arguments = resolved | arguments
        arguments.pop("num_classes", None)
    accepted = inspect.signature(type(model).__init__).parameters
    config: Any = model.pretrained_cfg
    fixed = bool(config.get("fixed_input_size"))
    small = size <= SMALL_IMAGE and not pretrained
    if small and isinstance(model, ResNet) and isinstance(model.conv1, nn.Conv2d):
        return Architecture(name, arguments, stem="3x3")
    enlarge = 1
    if small and fixed and {"patch_size", "depth"} <= set(accepted):
        patch = max(n for n in range(1, size // _PATCHES_A_SIDE + 1) if size % n == 0)
        arguments["patch_size"] = patch
    elif size <= SMALL_IMAGE:
        enlarge = 1 if pretrained and (fixed or size == SMALL_IMAGE) else 4 if size <= 32 else 2
    if fixed:
        arguments["img_size"] = size * enlarge
    return Architecture(name, arguments, enlarge=enlarge, fixed_size=fixed)


def build_encoder(architecture: Architecture, pretrained: str | None = None) -> nn.Module:
    """With `pretrained`, the weights are those that timm publishes under that name."""
    model = _create(pretrained or architecture.name, architecture.arguments, bool(pretrained))
    if architecture.stem == "3x3":
        old: Any = model.conv1
        model.conv1 = nn.Conv2d(old.in_channels, old.out_channels, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out")
        model.maxpool = nn.Identity()
    if architecture.enlarge > 1:
        model.register_forward_pre_hook(_Enlarge(architecture.enlarge))
    return model


def freeze_statistics(encoder: nn.Module) -> None:
    """Have batch norm use its stored statistics in training too, in copies of `encoder` as well."""
    for layer in encoder.modules():
        if getattr(layer, "track_running_stats", False):
            layer.register_forward_pre_hook(_leave_training_mode)


def _leave_training_mode(layer: nn.Module, _: object) -> None:
    layer.training = False


def memory_format(encoder: str) -> torch.memory_format:
    """Channels-last is faster, but a user's own module may call `view` on its feature maps."""
    return torch.contiguous_format if encoder == OWN else torch.channels_last


def lay_out(network: nn.Module, encoder: str) -> None:
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=memory_format(encoder))


@dataclass(frozen=True)
class _Enlarge:
    factor: int

    def __call__(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        enlarged: Tensor = F.interpolate(inputs[0], scale_factor=self.factor, mode="nearest")
        return enlarged


def _create(name: str, arguments: dict[str, Any], pretrained: bool) -> nn.Module:
    if ":" not in name and not timm.is_model(name):
        close = difflib.get_close_matches(name, [SMALL, *timm.list_models()])
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise HomelearnError(f"There is no encoder {name!r}: use 'small' or a timm name.{hint}")
    try:
        # timm's builders consume their arguments.
        model: nn.Module = timm.create_model(
            name, pretrained=pretrained, num_classes=0, **copy.deepcopy(arguments)
        )
    except Exception as error:
        # Any architecture's own checks, or the hub's client, may be what refuses.
        doing = "load the pretrained weights of" if pretrained else "build"
        raise HomelearnError(f"timm cannot {doing} {name}: {error}") from error
    return model


@torch.no_grad()
def measure(encoder: nn.Module, channels: int, size: int) -> tuple[int, int]:
    """The width of the encoder's output, and its floating-point operations for one image."""
    probe = copy.deepcopy(encoder).cpu().eval().requires_grad_(False)
    try:
        with FlopCounterMode(display=False) as counter:
            features = probe(torch.zeros(2, channels, size, size))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise HomelearnError(
            f"The encoder cannot take {channels}×{size}×{size} images. "
            f"Try another --image-size. It said: {error}"
        ) from error
    if not isinstance(features, Tensor) or features.ndim != 2:
        got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise HomelearnError(f"An encoder must give (images, features), and this one gives {got}.")
    return features.shape[1], counter.get_total_flops() // 2
