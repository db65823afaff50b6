"""A frozen transformer that describes each patch of an image, for finding defects."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch import Tensor, nn

from homelearn.data.framing import Framing, Shape
from homelearn.errors import HomelearnError
from homelearn.models.backbones import TimmBackbone, choose_backbone
from homelearn.models.options import EncoderOptions
from homelearn.models.timm_networks import block_count, patch_size, skeleton

MOST_PATCHES = 900
MOST_ENLARGEMENT = 3
FEWEST_PATCHES_A_SIDE = 4
# Each three bands cost one image. Of more, neighbouring ones are averaged.
MOST_BANDS = 12
# The share of a patch's 3 × 3 surroundings in its description.
CONTEXT = 0.5


@dataclass(frozen=True)
class PatchSpec:
    framing: Framing
    backbone: TimmBackbone
    grid: Shape


class PatchEncoder(nn.Module):
    """Maps (N, C, H, W) images in 0..1 to (N, P, D)."""

    def __init__(self, spec: PatchSpec, published: bool = False) -> None:
        super().__init__()
        self.spec = spec
        # Saved weights take half the room, and give the same verdicts.
        self.network = spec.backbone.build(published).half().float().requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        inputs = self.spec.framing.preprocessing.normalise(images)
        if inputs.shape[1] > MOST_BANDS:
            runs = inputs.tensor_split(MOST_BANDS, 1)
            inputs = torch.stack([run.mean(1) for run in runs], 1)
        maps = self.spec.backbone.feature_maps(self.network, inputs)
        by_group = torch.cat([each.group_patches for each in maps], 1)
        groups = by_group.unflatten(0, (-1, self.spec.backbone.band_groups)).unbind(1)
        # A count sketch: the sum keeps distances about as joining would, at one group's width.
        planes = torch.stack([group.roll(shift, 1) for shift, group in enumerate(groups)]).sum(0)
        around = F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False)
        return planes.lerp(around, CONTEXT).flatten(2).mT


def patch_backbone(name: str, channels: int, seen: Shape) -> tuple[TimmBackbone, Shape]:
    """For images or tiles of the size `seen`, with the grid of patches that it gives."""
    options = EncoderOptions(encoder=name, image_size=224)
    backbone = choose_backbone(options)
    assert isinstance(backbone, TimmBackbone)
    network = skeleton(name, {})
    patch = patch_size(network)
    if not patch:
        raise HomelearnError(f"--encoder must be a plain vision transformer, and {name} is not.")
    backbone = backbone.fitted(3, options, options.image_size)
    rows, columns = _grid(seen, patch)
    depth = block_count(network)
    return replace(
        backbone,
        arguments=backbone.arguments | {"img_size": [rows * patch, columns * patch]},
        blocks=tuple(sorted({math.ceil(third * depth / 3) for third in (1, 2, 3)})),
        band_groups=math.ceil(min(channels, MOST_BANDS) / 3),
    ), (rows, columns)


def _grid(seen: Shape, patch: int) -> Shape:
    """Of about that shape. Its sides are even, so that cells of 2 × 2 cover it."""
    short, long = sorted(seen)
    scale = min(MOST_ENLARGEMENT / patch, math.sqrt(MOST_PATCHES / (short * long)))
    across = max(FEWEST_PATCHES_A_SIDE, 2 * round(short * scale / 2))
    along = max(across, min(2 * round(long * scale / 2), 2 * round(MOST_PATCHES / across / 2)))
    return (across, along) if seen[0] < seen[1] else (along, across)
