"""Finding and building timm's networks, and asking them how they are made."""

import copy
import difflib
import importlib
import inspect
from typing import Any

import torch
from torch import nn

from homelearn.errors import HomelearnError, explained


def resolve(name: str) -> dict[str, Any]:
    """The arguments that `name` stands for, with its `model_name` and its `pretrained_cfg`."""
    if ":" not in name and not _timm().is_model(name):
        close = difflib.get_close_matches(name, ["small", *_timm().list_models()])
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise HomelearnError(f"There is no encoder {name!r}: use 'small' or a timm name.{hint}")
    with explained(f"timm cannot find {name}", Exception):
        resolved: dict[str, Any] = _timm().models.resolve_model_input_args(name)
    return resolved


def published_config(name: str) -> dict[str, Any]:
    config: dict[str, Any] = resolve(name)["pretrained_cfg"]
    return config


def create(name: str, arguments: dict[str, Any], pretrained: bool = False) -> nn.Module:
    doing = "load the pretrained weights of" if pretrained else "build"
    # Any architecture's own checks, or the hub's client, may be what refuses.
    with explained(f"timm cannot {doing} {name}", Exception):
        # timm's builders consume their arguments.
        arguments = copy.deepcopy(arguments)
        model: nn.Module = _timm().create_model(name, pretrained, num_classes=0, **arguments)
    return model


def skeleton(name: str, arguments: dict[str, Any]) -> nn.Module:
    """The network's layers without any weights, to see how it is made."""
    with torch.random.fork_rng([]), torch.device("meta"):
        return create(name, arguments)


def has_plain_resnet_stem(network: nn.Module) -> bool:
    return isinstance(network, _timm().models.ResNet) and isinstance(network.conv1, nn.Conv2d)


def takes_any_patch_size(network: nn.Module) -> bool:
    accepted = inspect.signature(type(network).__init__).parameters
    return "patch_size" in accepted and "depth" in accepted


def patch_size(network: Any) -> int:
    """Of a plain transformer, which takes any whole number of patches, or else 0."""
    is_plain = isinstance(network, _timm().models.VisionTransformer | _timm().models.Eva)
    return int(network.patch_embed.patch_size[0]) if is_plain else 0


def block_count(network: nn.Module) -> int:
    """How many outputs along the way the network can give."""
    if not hasattr(network, "forward_intermediates"):
        return 0
    return len(getattr(network, "feature_info", ()))


def has_class_token(network: Any) -> bool:
    accepted = inspect.signature(network.forward_intermediates).parameters
    return "return_prefix_tokens" in accepted and getattr(network, "num_prefix_tokens", 0) > 0


def freeze_early_blocks(network: Any) -> None:
    """All but the last quarter of its layers, as timm groups them."""
    groups = _timm().models.group_parameters(network, network.group_matcher(), return_values=True)
    for layer in sorted(groups)[: len(groups) * 3 // 4]:
        for parameter in groups[layer]:
            parameter.requires_grad_(False)


def _timm() -> Any:
    """It takes seconds to import, and commands on ready embeddings need none of it."""
    return importlib.import_module("timm")
