"""The encoder: preprocessing, then a backbone, then an adapter, built from one description."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from homelearn.core.devices import in_parts, send
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.reading import Skipped, read_batches
from homelearn.data.sources.opening import open_source
from homelearn.errors import HomelearnError
from homelearn.models.adapter import Adapter, AdapterSpec
from homelearn.models.backbones import AnyBackbone, TimmBackbone
from homelearn.models.feature_maps import FeatureMap
from homelearn.models.small_maps import speed_up_small_maps
from homelearn.models.student_head import StudentHead, StudentHeadSpec
from homelearn.models.timm_networks import freeze_early_blocks
from homelearn.models.token_layers import fast_token_layers
from homelearn.models.whitening import first_layers

_PIXELS_A_BATCH = 2**18
ADDED_PARTS = ("adapter.", "pixel_encoder.", "resizing")
"""How the names of the weights begin that an adapter adds."""


@dataclass(frozen=True)
class EncoderSpec:
    """All that is needed to build an encoder again. A run stores it, so defaults can move on."""

    preprocessing: Preprocessing
    backbone: AnyBackbone
    whitened: bool = False
    """The first convolution and its norm are fixed."""
    frozen_statistics: bool = False
    frozen_early_blocks: bool = False
    adapter: AdapterSpec | None = None
    pixel_encoder: "EncoderSpec | None" = None
    """One trained from scratch, whose features the adapter takes beside the backbone's."""
    student_head: StudentHeadSpec | None = None
    width: int = 0
    flops: int = 0
    """For one image. `Encoder.measure` gives this and the width."""

    def batch_size(self, is_accelerated: bool) -> int:
        pixels = 8 * _PIXELS_A_BATCH if is_accelerated else _PIXELS_A_BATCH
        return max(8, pixels // self.preprocessing.size**2)


class Encoder(nn.Module):
    """Maps (N, C, S, S) images in 0..1 to (N, D). `embed` also reads, resizes and scales them."""

    resizing: Tensor

    def __init__(
        self, spec: EncoderSpec, network: nn.Module | None = None, for_training: bool = False
    ) -> None:
        """A copy of `network` stands in for the one that the description would build.

        Only `for_training` are layers frozen and sped up, so users get an ordinary module.
        """
        super().__init__()
        self.spec = spec
        self.preprocessing = spec.preprocessing
        self.backbone = spec.backbone.build() if network is None else copy.deepcopy(network)
        self.adapter = Adapter(spec.adapter) if spec.adapter else None
        self.pixel_encoder = Encoder(spec.pixel_encoder) if spec.pixel_encoder else None
        self.student_head = StudentHead(spec.student_head) if spec.student_head else None
        if spec.pixel_encoder:
            sizes = spec.pixel_encoder.preprocessing.size, spec.preprocessing.size
            self.register_buffer("resizing", torch.zeros(sizes))
        self._lay_out_weights()
        self._frozen_norms: list[nn.Module] = []
        if for_training:
            speed_up_small_maps(self.backbone)
            self._freeze()

    def _freeze(self) -> None:
        if self.spec.frozen_early_blocks:
            freeze_early_blocks(self.backbone)
        fixed: list[nn.Module] = []
        if self.spec.whitened:
            for layer in first_layers(self.backbone):
                layer.requires_grad_(False)
                fixed.append(layer)
        if self.spec.frozen_statistics:
            fixed += self.backbone.modules()
        self._frozen_norms = [
            layer for layer in fixed if getattr(layer, "track_running_stats", False)
        ]

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        """Every move to another device comes through here."""
        super()._apply(*arguments, **options)  # type: ignore[no-untyped-call]
        self._lay_out_weights()
        return self

    def _lay_out_weights(self) -> None:
        for weight in self.backbone.parameters():
            if weight.ndim == 4:
                layout = memory_format(self.spec.backbone, weight.device)
                weight.data = weight.data.contiguous(memory_format=layout)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._frozen_norms:
            norm.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        if self.student_head:
            features, pooled = self.student_inputs(images, self.student_head.spec.blocks)
            embeddings: Tensor = self.student_head(features, pooled)
            return embeddings
        if self.adapter is None:
            return self.spec.backbone.features(self.backbone, self._inputs(images))
        parts = [self.pooled(images)]
        if self.pixel_encoder:
            parts.append(self.pixel_features(images))
        adapted: Tensor = self.adapter(parts)
        return adapted

    def feature_maps(self, images: Tensor) -> list[FeatureMap]:
        """The backbone's maps of the images that `forward` takes: see `Backbone.feature_maps`."""
        return self.spec.backbone.feature_maps(self.backbone, self._inputs(images))

    def pooled(self, images: Tensor) -> Tensor:
        assert isinstance(self.spec.backbone, TimmBackbone)
        return self.spec.backbone.pooled(self.backbone, self._inputs(images))

    def student_inputs(self, images: Tensor, blocks: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        return self.spec.backbone.features_and_pooled(self.backbone, self._inputs(images), blocks)

    def pixel_features(self, images: Tensor) -> Tensor:
        assert self.pixel_encoder
        if self.pixel_encoder.preprocessing.channels == 1:
            images = images.mean(1, keepdim=True)
        # Faint images would not survive bfloat16, and this encoder is cheap.
        with torch.autocast(images.device.type, enabled=False):
            features: Tensor = self.pixel_encoder(self.resizing @ images @ self.resizing.T)
        return features

    def _inputs(self, images: Tensor) -> Tensor:
        inputs = self.preprocessing.normalise(images)
        return inputs.contiguous(memory_format=memory_format(self.spec.backbone, images.device))

    def weights(self) -> dict[str, Tensor]:
        """As a run stores them: the backbone's have its own names, so that they load into it."""
        return {name.removeprefix("backbone."): value for name, value in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        names = {name.removeprefix("backbone."): name for name in self.state_dict()}
        self.load_state_dict({names.get(name, name): value for name, value in weights.items()})

    @property
    def batch_size(self) -> int:
        weight = next(self.parameters(), None)
        return self.spec.batch_size(is_accelerated=weight is not None and not weight.is_cpu)

    def embed(self, images: object) -> NDArray[np.float32]:
        """(N, D) float32 for paths, PIL images, arrays, tensors, a Dataset or a folder.

        An unreadable image is an error, so that row i always belongs to image i.
        """
        if isinstance(images, list | tuple) and not images:
            return np.empty((0, self.spec.width), np.float32)
        source = open_source(images)
        read = self.preprocessing.read
        size = self.batch_size
        batches = read_batches(source, range(len(source)), read, Skipped(tolerated=0), size)
        return np.concatenate([self.infer(np.stack(pixels)) for _, pixels in batches])

    @torch.no_grad()
    def infer(self, images: Tensor | NDArray[np.float32]) -> Tensor:
        """Features in float32 on the CPU. The module's mode and buffers stay as they were."""
        images = torch.as_tensor(images)
        like = next(self.parameters(), images)
        images = send(images, like.device).to(like).contiguous()
        with evaluating(self), torch.autocast(like.device.type, enabled=False), fast_token_layers():
            features = in_parts(self, images, len(images))
        return features.float().cpu()

    @torch.no_grad()
    def measure(self) -> tuple[int, int]:
        """The width of the output, and the FLOPs for one image."""
        channels = self.preprocessing.channels
        size = self.preprocessing.size
        probe = copy.deepcopy(self).cpu().eval().requires_grad_(False)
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
            raise HomelearnError(f"An encoder must give (images, features), and this gives {got}.")
        return features.shape[1], counter.get_total_flops() // 2


@dataclass(frozen=True)
class StoredEncoder:
    """Building it imports timm, which takes seconds. Rows that are in the store need no encoder."""

    spec: EncoderSpec
    digest: str
    """Of its weights."""
    device: torch.device
    built: Callable[[], Encoder]


def memory_format(backbone: AnyBackbone, device: torch.device) -> torch.memory_format:
    """On MPS, channels-last has given wrong gradients, and errors in `view`."""
    return torch.contiguous_format if device.type == "mps" else backbone.memory_format


def weights_digest(weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for weight in weights:
        as_bytes = weight.cpu().reshape(-1).view(torch.uint8)
        digest.update(as_bytes.numpy().data)
    return digest.hexdigest()


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode
