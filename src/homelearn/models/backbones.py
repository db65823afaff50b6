"""Backbones: our small network, any timm model, and a user's own module, behind one protocol."""

import copy
import difflib
import importlib
import inspect
import math
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor, nn

from homelearn.errors import HomelearnError, explained
from homelearn.models.hub import default_weights
from homelearn.models.options import DEFAULT_BACKBONE, EncoderOptions

# At this size and under, an ImageNet stem would throw away most of the picture at once.
SMALL_IMAGE = 64
_PATCHES_A_SIDE = 8

Statistics = tuple[tuple[float, ...], tuple[float, ...]]


class Backbone(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """The description of a network from (N, C, S, S) to (N, D). A run stores it."""

    memory_format: ClassVar[torch.memory_format] = torch.channels_last
    fixed_size: bool = False
    """Whether it accepts only the size that it was built for."""

    def usual_size(self, side: int, device: str) -> int:
        """The input size for images of `side` pixels."""
        return min(max(side, 16), {"cpu": 64, "mps": 96, "cuda": 224}[device])

    def statistics(self) -> Statistics | None:
        """The mean and deviation of the RGB images that its published weights were trained on."""
        return None

    def fitted(self, channels: int, options: EncoderOptions, crop_size: int) -> Self:
        """The description for these inputs."""
        return self

    def build(self, published: bool = False) -> nn.Module:
        """The network, with random weights or its published ones."""
        raise NotImplementedError

    def features(self, network: nn.Module, images: Tensor) -> Tensor:
        features: Tensor = network(images)
        is_pooled = isinstance(features, Tensor) and features.shape[2:] == (1, 1)
        return features.flatten(1) if is_pooled else features


class ModuleBackbone(Backbone, frozen=True, kw_only=True, tag="module"):
    """A user's own module. Only its weights can be stored, so the user supplies it each time."""

    name: ClassVar[str] = "own"
    # It may call `view` on its feature maps.
    memory_format: ClassVar[torch.memory_format] = torch.contiguous_format
    fixed_size: bool = True

    def build(self, published: bool = False) -> nn.Module:
        raise HomelearnError(
            "This run has your own module, so it needs Python: homelearn.load(run, "
            "network=YourModule()), or homelearn.train(data, run, encoder=YourModule())."
        )


class SmallBackbone(Backbone, frozen=True, kw_only=True, tag="small"):
    """Strided 3×3 convolutions and one wide layer after pooling: much accuracy for little CPU.

    It is declared through timm's generic block builder, so that plain timm can load an export.
    """

    name: ClassVar[str] = "small"
    arguments: dict[str, Any] = {}

    def fitted(self, channels: int, options: EncoderOptions, crop_size: int) -> Self:
        # One halving after another, until a training view is about 2 cells a side.
        depth = max(2, round(math.log2(crop_size)) - 2)
        layers = [(min(256, 64 * 2**index), 2) for index in range(depth)]
        if options.whiten and depth == 3:
            # Whitened, the plain layout stops gaining before its budget ends, and finer maps do
            # not. Other sizes have not been measured.
            layers = [(64, 2), (128, 1), (256, 2)]
        block = {"block_type": "cn", "kernel_size": 3, "act_layer": None}
        arguments = {
            "in_chans": channels,
            "stem_size": 32,
            "stem_bias": False,
            "block_args": [[{**block, "out_chs": width, "stride": by}] for width, by in layers],
            "num_features": 1024,
            "use_msfa": False,
            "norm_layer": "batchnorm2d",
            "act_layer": "relu",
        }
        return replace(self, arguments=arguments)

    def as_timm(self) -> "TimmBackbone":
        return TimmBackbone(name="mobilenetv5_base", arguments=self.arguments)

    def build(self, published: bool = False) -> nn.Module:
        return self.as_timm().build()


class TimmBackbone(Backbone, frozen=True, kw_only=True, tag="timm"):
    name: str
    arguments: dict[str, Any] = {}
    weights: str = ""
    """The name under which its weights are published, if it starts from them."""
    stem: Literal["standard", "3x3"] = "standard"
    enlarge: int = 1
    """Repeat each pixel this many times a side, which undoes the stride of any other stem."""
    band_groups: int = 1
    """Many bands pass through the published RGB weights three at a time, so none are mixed."""
    blocks: tuple[int, ...] = ()
    """Those whose outputs an adapter takes, counted from 1."""

    def usual_size(self, side: int, device: str) -> int:
        if self.weights and self.fixed_size:
            published: int = _published_config(self.weights)["input_size"][1]
            return published if published <= 256 else 224
        if self.weights:
            return min(max(side, 96), 128 if device == "cpu" else 224)
        return -(-super().usual_size(side, device) // 8) * 8

    def statistics(self) -> Statistics | None:
        config = _published_config(self.weights) if self.weights else None
        return (tuple(config["mean"]), tuple(config["std"])) if config else None

    def fitted(self, channels: int, options: EncoderOptions, crop_size: int) -> Self:
        size = options.image_size
        name = self.name
        fixed = self.fixed_size
        if fixed and crop_size != size:
            raise HomelearnError(f"{name} needs --crop-size equal to --image-size.")
        arguments: dict[str, Any] = {"in_chans": channels}
        with torch.random.fork_rng([]):
            model = _create(name, arguments)
        if ":" in name:
            # A run must open without the hub or the folder that its backbone came from.
            resolved = _resolved(name)
            name = resolved.pop("model_name")
            _ = resolved.pop("pretrained_cfg")
            arguments = resolved | arguments
            arguments.pop("num_classes", None)
        accepted = inspect.signature(type(model).__init__).parameters
        small = size <= SMALL_IMAGE and not self.weights
        if (
            small
            and isinstance(model, _timm().models.ResNet)
            and isinstance(model.conv1, nn.Conv2d)
        ):
            return replace(self, name=name, arguments=arguments, stem="3x3")
        enlarge = 1
        if small and fixed and {"patch_size", "depth"} <= set(accepted):
            patch = max(n for n in range(1, size // _PATCHES_A_SIDE + 1) if size % n == 0)
            arguments["patch_size"] = patch
        elif size <= SMALL_IMAGE and not (self.weights and (fixed or size == SMALL_IMAGE)):
            enlarge = 4 if size <= 32 else 2
        if fixed:
            arguments["img_size"] = size * enlarge
        return replace(self, name=name, arguments=arguments, enlarge=enlarge)

    def as_timm(self) -> Self:
        return self

    def build(self, published: bool = False) -> nn.Module:
        arguments = self.arguments
        if published and self.weights == DEFAULT_BACKBONE:
            arguments = arguments | {"pretrained_cfg_overlay": {"file": default_weights()}}
        model = _create(self.weights if published else self.name, arguments, published)
        if self.stem == "3x3":
            old: Any = model.conv1
            model.conv1 = nn.Conv2d(old.in_channels, old.out_channels, 3, padding=1, bias=False)
            nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out")
            model.maxpool = nn.Identity()
        return model

    def features(self, network: nn.Module, images: Tensor) -> Tensor:
        features = super().features(network, self._inputs(images))
        return features.reshape(-1, self.band_groups * features.shape[1])

    def pooled(self, network: nn.Module, images: Tensor) -> Tensor:
        """For each block: any class token, and the patches' mean, maximum and deviation."""
        if not self.blocks:
            return self.features(network, images)
        model: Any = network
        has_tokens = has_class_token(model)
        outputs = model.forward_intermediates(
            self._inputs(images),
            indices=[block - 1 for block in self.blocks],
            norm=True,
            stop_early=True,
            intermediates_only=True,
            **({"return_prefix_tokens": True} if has_tokens else {}),
        )
        pools = []
        for output in outputs:
            patches = (output[0] if has_tokens else output).flatten(2).float()
            mean = patches.mean(2)
            deviation = (patches - mean[:, :, None]).square().mean(2).sqrt()
            pools += [
                *([output[1][:, 0].float()] if has_tokens else []),
                mean,
                patches.amax(2),
                deviation,
            ]
        features = torch.cat(pools, 1)
        return features.reshape(-1, self.band_groups * features.shape[1])

    def _inputs(self, images: Tensor) -> Tensor:
        if self.enlarge > 1:
            images = F.interpolate(images, scale_factor=self.enlarge, mode="nearest")
        bands = self.bands(images.shape[1])
        return images[:, bands].unflatten(1, (-1, 3)).flatten(0, 1) if bands else images

    def bands(self, channels: int) -> list[int]:
        """Those of each group in turn, where there are groups. The last band fills up the last."""
        if self.arguments["in_chans"] == channels:
            return []
        return [min(band, channels - 1) for band in range(3 * self.band_groups)]


AnyBackbone = SmallBackbone | TimmBackbone | ModuleBackbone


def choose_backbone(options: EncoderOptions) -> AnyBackbone:
    name = options.encoder
    if options.pretrained and name in (SmallBackbone.name, ModuleBackbone.name):
        raise HomelearnError("--pretrained needs a timm encoder, such as --encoder resnet18.")
    if options.whiten and (options.pretrained or name == ModuleBackbone.name):
        raise HomelearnError("--whiten would overwrite the first layer of the encoder you gave.")
    if name in (SmallBackbone.name, ModuleBackbone.name):
        return SmallBackbone() if name == SmallBackbone.name else ModuleBackbone()
    resolved = _resolved(name)
    fixed = bool(resolved["pretrained_cfg"].get("fixed_input_size")) or "img_size" in resolved
    return TimmBackbone(name=name, weights=name if options.pretrained else "", fixed_size=fixed)


def patch_size(network: Any) -> int:
    """Of a plain transformer, which takes any whole number of patches, or else 0."""
    is_plain = isinstance(network, _timm().models.VisionTransformer | _timm().models.Eva)
    return int(network.patch_embed.patch_size[0]) if is_plain else 0


def block_count(network: nn.Module) -> int:
    """How many outputs along the way the network can give."""
    return len(getattr(network, "feature_info", ())) * hasattr(network, "forward_intermediates")


def freeze_early_blocks(network: Any) -> None:
    """All but the last quarter of its layers, as timm groups them."""
    groups = _timm().models.group_parameters(network, network.group_matcher(), return_values=True)
    for layer in sorted(groups)[: len(groups) * 3 // 4]:
        for parameter in groups[layer]:
            parameter.requires_grad_(False)


def has_class_token(network: Any) -> bool:
    accepted = inspect.signature(network.forward_intermediates).parameters
    return "return_prefix_tokens" in accepted and getattr(network, "num_prefix_tokens", 0) > 0


def _timm() -> Any:
    """It takes seconds to import, and commands on ready embeddings need none of it."""
    return importlib.import_module("timm")


def _published_config(name: str) -> dict[str, Any]:
    config: dict[str, Any] = _resolved(name)["pretrained_cfg"]
    return config


def _resolved(name: str) -> dict[str, Any]:
    if ":" not in name and not _timm().is_model(name):
        close = difflib.get_close_matches(name, [SmallBackbone.name, *_timm().list_models()])
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise HomelearnError(f"There is no encoder {name!r}: use 'small' or a timm name.{hint}")
    with explained(f"timm cannot find {name}", Exception):
        resolved: dict[str, Any] = _timm().models.resolve_model_input_args(name)
    return resolved


def _create(name: str, arguments: dict[str, Any], pretrained: bool = False) -> nn.Module:
    doing = "load the pretrained weights of" if pretrained else "build"
    # Any architecture's own checks, or the hub's client, may be what refuses.
    with explained(f"timm cannot {doing} {name}", Exception):
        # timm's builders consume their arguments.
        arguments = copy.deepcopy(arguments)
        model: nn.Module = _timm().create_model(name, pretrained, num_classes=0, **arguments)
    return model
