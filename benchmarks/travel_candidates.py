"""Candidates for the default's features, each from a plain image and one view of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from homelearn.augment.conditions import Conditions, under
from homelearn.augment.options import PRESETS
from homelearn.augment.views import ViewSet, augment
from homelearn.data.sources.opening import open_source
from homelearn.data.survey import survey
from homelearn.losses import HOMELoss
from homelearn.models.feature_maps import block_maps, pool
from homelearn.models.heads import mlp
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.settings.pretrained import HOME_WEIGHTS, MIDDLE

LARGER_BACKBONE = "vit_base_patch14_dinov2.lvd142m"
IMAGES, IMAGES_A_CLASS = 750, 15
BLOCKS, TRAINED_BLOCKS, STEPS, BATCH = (3, 6, 9, 12), 2, 60, 64
MEAN, STD = torch.tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])


@dataclass
class Sample:
    """Of a training split, in the order of its files."""

    folder: Path

    @cached_property
    def files(self) -> list[Path]:
        files = sorted(self.folder.glob("*/*"))
        count = max(IMAGES, IMAGES_A_CLASS * len({file.parent for file in files}))
        return [files[i] for i in np.sort(np.random.default_rng(0).permutation(len(files))[:count])]

    @cached_property
    def surveyed(self):
        source = open_source(self.folder)
        return survey(source, source.indices("train"))

    @cached_property
    def pixels(self) -> Tensor:
        size = (self.surveyed.side,) * 2
        images = [Image.open(file).convert("RGB").resize(size) for file in self.files]
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255

    def views(self, size: int, in_other_light: bool = False) -> Tensor:
        """(2 × N, 3, size, size): the plain images, then a view of each."""
        options = replace(PRESETS["gentle"], min_crop=0.3)
        if not self.surveyed.upright:
            options = replace(options, vertical_flip=0.5, quarter_turns=1 - self.surveyed.axial)
        rng = np.random.default_rng(0)
        images = self.pixels
        if in_other_light:
            images = torch.cat([under(image, self._light(rng)) for image in images.split(1)])
        viewed = augment(images, ViewSet(range(1), size, (0.3, 1), False), options, lambda _: rng)
        plain = F.interpolate(self.pixels, size, mode="bilinear", antialias=True)
        return torch.cat([plain, viewed]).sub_(MEAN[:, None, None]).div_(STD[:, None, None])

    def size(self, usual: int, of_photographs: int) -> int:
        return of_photographs if self.surveyed.are_photographs else usual

    def _light(self, rng: np.random.Generator) -> Conditions:
        return Conditions(
            exposure=rng.uniform(-0.5, 0.4),
            warmth=rng.uniform(-0.2, 0.2) * (self.surveyed.channels == 3),
            blur=rng.uniform(0.003, 0.012) * (rng.random() < 0.3),
            compression=rng.uniform(40, 85) * (rng.random() < 0.3),
        )


def backbone(size: int, name: str = DEFAULT_BACKBONE):
    model = timm.create_model(name, pretrained=True, img_size=size, num_classes=0).eval()
    for block in model.blocks:
        # In bfloat16 on a CPU, this is the faster.
        block.attn.fused_attn = False
    return model


@torch.no_grad()
@torch.autocast("cpu")
def pooled(model, views: Tensor) -> Tensor:
    """(2, N, blocks, pools, D)."""
    rows = torch.cat([pool(block_maps(model, some, BLOCKS), MIDDLE) for some in views.split(16)])
    return rows.view(2, len(rows) // 2, len(BLOCKS), -1, model.embed_dim)


def with_last_blocks_trained(model, views: Tensor):
    """By HOME, on the activations before them, which are computed once."""
    last = model.blocks[-TRAINED_BLOCKS:]
    with torch.no_grad(), torch.autocast("cpu"):
        embedded = (model._pos_embed(model.patch_embed(some)) for some in views.split(16))
        cached = torch.cat([model.blocks[:-TRAINED_BLOCKS](some) for some in embedded])
    cached = cached.unflatten(0, (2, -1))
    torch.manual_seed(0)
    head, loss = mlp(2 * model.embed_dim, (512, 96)), HOMELoss(weight=HOME_WEIGHTS)
    groups = [{"params": last.parameters(), "lr": 1e-4}, {"params": head.parameters()}]
    optimiser = torch.optim.AdamW(groups, 2e-3)
    for _ in range(STEPS):
        with torch.autocast("cpu"):
            batch = cached[:, torch.randperm(cached.shape[1])[:BATCH]].flatten(0, 1)
            tokens = model.norm(last(batch))
            outputs = head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
        optimiser.zero_grad()
        loss(*outputs.float().chunk(2)).backward()
        optimiser.step()
    return model


def candidates(sample: Sample) -> dict[str, Callable[[], Tensor]]:
    """Each but the first two has the middle pooled."""
    released, more = sample.size(112, 168), sample.size(140, 168)
    computed = {}

    def at(size: int, name: str = DEFAULT_BACKBONE) -> Tensor:
        if (size, name) not in computed:
            computed[size, name] = pooled(backbone(size, name), sample.views(size))
        return computed[size, name]

    def trained() -> Tensor:
        views = sample.views(released)
        return pooled(with_last_blocks_trained(backbone(released), views), views)

    return {
        "Release 0.2.0": lambda: at(released)[..., :4, :],
        "Changes of light among the views": lambda: pooled(
            backbone(released), sample.views(released, in_other_light=True)
        )[..., :4, :],
        "The middle pooled too": lambda: at(released),
        "The middle, at 140 pixels in place of 112": lambda: at(more),
        "The middle, with the last two blocks trained": trained,
        "The middle, with DINOv2-B at 112 pixels": lambda: at(112, LARGER_BACKBONE),
    }
