"""A network's features before pooling: one for each patch of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from homelearn.errors import HomelearnError
from homelearn.models.timm_networks import block_count, has_class_token


@dataclass(frozen=True)
class FeatureMap:
    """One block's output. Each of an image's G groups of bands was an input of its own."""

    group_patches: Tensor
    """(N × G, C / G, H, W), as the network gave them. Joining the groups may take a copy."""
    group_tokens: Tensor | None = None
    """(N × G, C / G)."""
    band_groups: int = 1

    @property
    def patches(self) -> Tensor:
        """(N, C, H, W), with one group's channels after another's."""
        return join_groups(self.group_patches, self.band_groups)

    @property
    def class_token(self) -> Tensor | None:
        """(N, C), where the network has one."""
        if self.group_tokens is None:
            return None
        return join_groups(self.group_tokens, self.band_groups)


def join_groups(features: Tensor, band_groups: int) -> Tensor:
    """(N × G, C, ...) as (N, G × C, ...)."""
    return features.reshape(-1, band_groups * features.shape[1], *features.shape[2:])


def block_maps(
    network: Any, inputs: Tensor, blocks: Sequence[int], band_groups: int = 1
) -> list[FeatureMap]:
    """Of a timm network's `blocks`, counted from 1. A ViT's are after its final norm."""
    options = {
        "indices": [block - 1 for block in blocks],
        "norm": True,
        "stop_early": True,
        "intermediates_only": True,
    }
    if has_class_token(network):
        outputs = network.forward_intermediates(inputs, return_prefix_tokens=True, **options)
        return [FeatureMap(patches, tokens[:, 0], band_groups) for patches, tokens in outputs]
    outputs = network.forward_intermediates(inputs, **options)
    return [FeatureMap(patches, None, band_groups) for patches in outputs]


def output_and_pooled(network: Any, inputs: Tensor, blocks: Sequence[int]) -> tuple[Tensor, Tensor]:
    """From one pass through a timm network: its output, and the pooled patches of `blocks`."""
    last, maps = network.forward_intermediates(inputs, indices=[block - 1 for block in blocks])
    return network.forward_head(last), pool([FeatureMap(patches.detach()) for patches in maps])


def last_map(network: Any, inputs: Tensor, band_groups: int = 1) -> FeatureMap:
    """Of a timm network's last block, or else what a module's `forward_features` gives."""
    last_block = block_count(network)
    if last_block:
        return block_maps(network, inputs, [last_block], band_groups)[0]
    if hasattr(network, "forward_features"):
        patches = network.forward_features(inputs)
        if isinstance(patches, Tensor) and patches.ndim == 4:
            return FeatureMap(patches, None, band_groups)
    raise HomelearnError(
        f"{type(network).__name__} offers no feature maps. Give it a method `forward_features` "
        "from images to (N, C, H, W)."
    )


def pool(maps: Sequence[FeatureMap], middle: float = 0) -> Tensor:
    """(N, D) in float32.

    For each group of bands, and within it for each map: any class token, and the patches' mean,
    maximum and deviation. With a `middle`, also their mean and deviation in a Gaussian window
    whose sigma is that share of the side.
    """
    pools = []
    for feature_map in maps:
        if feature_map.group_tokens is not None:
            pools.append(feature_map.group_tokens.float())
        patches = feature_map.group_patches.flatten(2).float()
        mean = patches.mean(2)
        variance = (patches - mean[:, :, None]).square().mean(2)
        pools += [mean, patches.amax(2), variance.sqrt()]
        if middle:
            window = _window(feature_map.group_patches, middle)
            mean = (patches * window).sum(2)
            pools += [mean, ((patches - mean[:, :, None]).square() * window).sum(2).sqrt()]
    return join_groups(torch.cat(pools, 1), maps[0].band_groups)


def _window(patches: Tensor, sigma: float) -> Tensor:
    """(H × W,) weights that add up to 1."""
    y, x = ((torch.arange(n, device=patches.device) + 0.5) / n - 0.5 for n in patches.shape[2:])
    return (-(y[:, None] ** 2 + x**2) / (2 * sigma**2)).flatten().softmax(0)
