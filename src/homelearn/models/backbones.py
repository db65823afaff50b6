"""Backbones: our small network, any timm model, and a user's own module, behind one protocol."""

import math
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor, nn

from homelearn.errors import HomelearnError
from homelearn.models.feature_maps import (
    FeatureMap,
    block_maps,
    join_groups,
    last_map,
    output_and_pooled,
    pool,
)
from homelearn.models.hub import default_weights
from homelearn.models.options import DEFAULT_BACKBONE, DEFAULT_STUDENT, EncoderOptions
from homelearn.models.timm_networks import (
    create,
    has_plain_resnet_stem,
    published_config,
    resolve,
    skeleton,
    takes_any_patch_size,
)

# At this size and under, an ImageNet stem would throw away most of the picture at once.
SMALL_IMAGE = 64
_PATCHES_A_SIDE = 8
_LARGEST_USUAL_SIZE = {"cpu": 64, "mps": 96, "cuda": 224}

Statistics = tuple[tuple[float, ...], tuple[float, ...]]


class Backbone(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """The description of a network from (N, C, S, S) to (N, D). A run stores it."""

    memory_format: ClassVar[torch.memory_format] = torch.channels_last
    fixed_size: bool = False
    """Whether it accepts only the size that it was built for."""

    def usual_size(self, side: int, device: str) -> int:
        """The input size for images of `side` pixels."""
        return min(max(side, 16), _LARGEST_USUAL_SIZE[device])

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

    def feature_maps(self, network: nn.Module, images: Tensor) -> list[FeatureMap]:
        """One for each chosen block. Where none is chosen, the network's last."""
        return [last_map(network, images)]

    def features_and_pooled(
        self, network: nn.Module, images: Tensor, blocks: tuple[int, ...]
    ) -> tuple[Tensor, Tensor]:
        """What a student's head takes. Where no block is chosen, the features come twice."""
        if blocks:
            return output_and_pooled(network, self._inputs(images), blocks)
        features = self.features(network, images)
        return features, features

    def _inputs(self, images: Tensor) -> Tensor:
        return images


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
        stages = [[{**block, "out_chs": width, "stride": stride}] for width, stride in layers]
        arguments = {
            "in_chans": channels,
            "stem_size": 32,
            "stem_bias": False,
            "block_args": stages,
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
    middle: float = 0
    """Their middle is pooled too, unless this is 0: see `pool`."""

    def usual_size(self, side: int, device: str) -> int:
        if self.weights and self.fixed_size:
            published: int = published_config(self.weights)["input_size"][1]
            return published if published <= 256 else 224
        if self.weights:
            largest = 128 if device == "cpu" else 224
            return min(max(side, 96), largest)
        return 8 * math.ceil(super().usual_size(side, device) / 8)

    def statistics(self) -> Statistics | None:
        if not self.weights:
            return None
        config = published_config(self.weights)
        return tuple(config["mean"]), tuple(config["std"])

    def fitted(self, channels: int, options: EncoderOptions, crop_size: int) -> Self:
        size = options.image_size
        name = self.name
        if self.fixed_size and crop_size != size:
            raise HomelearnError(f"{name} needs --crop-size equal to --image-size.")
        arguments: dict[str, Any] = {"in_chans": channels}
        network = skeleton(name, arguments)
        if ":" in name:
            # A run must open without the hub or the folder that its backbone came from.
            resolved = resolve(name)
            name = resolved.pop("model_name")
            del resolved["pretrained_cfg"]
            arguments = resolved | arguments
            arguments.pop("num_classes", None)

        may_change_stem = size <= SMALL_IMAGE and not self.weights
        if may_change_stem and has_plain_resnet_stem(network):
            return replace(self, name=name, arguments=arguments, stem="3x3")
        if may_change_stem and self.fixed_size and takes_any_patch_size(network):
            candidates = range(1, size // _PATCHES_A_SIDE + 1)
            arguments["patch_size"] = max(patch for patch in candidates if size % patch == 0)
            enlarge = 1
        else:
            enlarge = self._enlargement(size)
        if self.fixed_size:
            arguments["img_size"] = size * enlarge
        return replace(self, name=name, arguments=arguments, enlarge=enlarge)

    def _enlargement(self, size: int) -> int:
        if size > SMALL_IMAGE:
            return 1
        if self.weights and (self.fixed_size or size == SMALL_IMAGE):
            return 1
        return 4 if size <= 32 else 2

    def as_timm(self) -> Self:
        return self

    def build(self, published: bool = False) -> nn.Module:
        arguments = self.arguments
        if published and self.weights in (DEFAULT_BACKBONE, DEFAULT_STUDENT):
            file = default_weights(self.weights)
            arguments = arguments | {"pretrained_cfg_overlay": {"file": file}}
        name = self.weights if published else self.name
        model = create(name, arguments, published)
        if self.stem == "3x3":
            old: Any = model.conv1
            model.conv1 = nn.Conv2d(old.in_channels, old.out_channels, 3, padding=1, bias=False)
            nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out")
            model.maxpool = nn.Identity()
        return model

    def features(self, network: nn.Module, images: Tensor) -> Tensor:
        features = super().features(network, self._inputs(images))
        return join_groups(features, self.band_groups)

    def feature_maps(self, network: nn.Module, images: Tensor) -> list[FeatureMap]:
        inputs = self._inputs(images)
        if self.blocks:
            return block_maps(network, inputs, self.blocks, self.band_groups)
        return [last_map(network, inputs, self.band_groups)]

    def pooled(self, network: nn.Module, images: Tensor) -> Tensor:
        """What an adapter takes: the chosen blocks' maps, pooled, or else the network's output."""
        if self.blocks:
            return pool(self.feature_maps(network, images), self.middle)
        return self.features(network, images)

    def _inputs(self, images: Tensor) -> Tensor:
        if self.enlarge > 1:
            images = F.interpolate(images, scale_factor=self.enlarge, mode="nearest")
        bands = self.bands(images.shape[1])
        if not bands:
            return images
        groups: Tensor = images[:, bands].unflatten(1, (-1, 3))
        return groups.flatten(0, 1)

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
    if name == SmallBackbone.name:
        return SmallBackbone()
    if name == ModuleBackbone.name:
        return ModuleBackbone()
    resolved = resolve(name)
    fixed = bool(resolved["pretrained_cfg"].get("fixed_input_size")) or "img_size" in resolved
    weights = name if options.pretrained else ""
    return TimmBackbone(name=name, weights=weights, fixed_size=fixed)
