"""A first look at the good images: how to frame them, which are copies, and whether parts turn."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.data.framing import Framing, Shape, fitted_tile, overlapping_boxes
from homelearn.data.images.decode import read_header
from homelearn.data.images.fingerprint import THUMBNAIL_SIDE, digest_of, fingerprint
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Header, PastLimit
from homelearn.data.options import Axes
from homelearn.data.reading import Skipped, attempt_each
from homelearn.data.sources.source import Source
from homelearn.data.survey import survey
from homelearn.embeddings.detecting import read_framed
from homelearn.errors import HomelearnError
from homelearn.models.patches import PatchSpec, patch_backbone
from homelearn.models.timm_networks import patch_size, skeleton
from homelearn.tasks.copies import find_copies, merged_groups
from homelearn.tasks.defects.turning import do_parts_stay, do_parts_turn
from homelearn.tasks.unit_rows import Indices

_IMAGES_SURVEYED = 32
# So few groups of near copies are rather the variants of a product.
_MOST_VARIANTS = 4
_PIXELS_FOR_STRETCH = 2**16
# Deep images are stretched, so that nearly all of a good one lies between these shares of white.
_STRETCHED = (0.1, 0.9)


@dataclass(frozen=True)
class GoodSet:
    """The readable images without exact copies, shuffled, with one of each group first."""

    indices: Indices
    groups: Indices
    """Numbered from 0 in that order."""
    tiles: Indices
    """How many each image has."""
    do_turn: bool
    do_stay: bool
    """Whether each part of the product has its place in the frame."""

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1


def fitted_spec(
    source: Source, indices: list[int], encoder: str, tile: int | None, axes: Axes
) -> PatchSpec:
    sample = sorted(generator(0, "framing").permutation(indices)[:_IMAGES_SURVEYED].tolist())
    seen = survey(source, sample, axes)
    size = _usual_size(source, sample, axes)
    cut = fitted_tile(size, tile)
    try:
        overlapping_boxes(size, cut or size)
    except PastLimit as error:
        raise HomelearnError(f"The usual image of {source.description} {error}.") from error
    # A grey part may get a coloured stain.
    channels = 3 if seen.channels == 1 else seen.channels
    backbone, grid = patch_backbone(encoder, channels, cut or size)
    patch = patch_size(skeleton(encoder, {}))
    shape = grid[0] * patch, grid[1] * patch
    statistics = backbone.statistics()
    assert statistics
    mean, std = (tuple(np.resize(each, channels).tolist()) for each in statistics)
    how = Preprocessing(max(shape), channels, seen.ranges, mean, std, alpha=seen.alpha, axes=axes)
    framing = Framing(how, shape, cut)
    if not seen.is_8_bit:
        framing = replace(framing, preprocessing=_stretching(framing, source, sample))
    return PatchSpec(framing, backbone, grid)


def look_at(source: Source, indices: list[int], framing: Framing) -> GoodSet:
    read = []
    digests = []
    tiles = []
    thumbnails = []
    middles = []
    shrinking = math.sqrt(math.prod(framing.shape)) / THUMBNAIL_SIDE
    rows, columns = (max(1, round(side / shrinking)) for side in framing.shape)
    for index, framed in read_framed(framing, source, indices, Skipped()):
        read.append(index)
        digests.append(digest_of(framed.tiles))
        tiles.append(len(framed.tiles))
        whole = torch.cat([*torch.from_numpy(framed.tiles)], 1)
        top, left = (side // 4 for side in whole.shape[1:])
        thumbnails.append(F.adaptive_avg_pool2d(whole, (rows, columns)))
        middles.append(F.adaptive_avg_pool2d(whole[:, top:-top, left:-left], (rows, columns)))
    distinct = generator(0, "good").permutation(np.unique(digests, return_index=True)[1])
    pictures = torch.stack([thumbnails[place] for place in distinct])
    named = [source.groups[read[place]] if source.groups else None for place in distinct]
    # Two parts of one product may look like copies from afar, so their middles must too.
    closer = torch.stack([middles[place] for place in distinct])
    looks = np.stack([_near_copies(pictures), _near_copies(closer)], 1)
    _, first, first_of = np.unique(looks, return_index=True, return_inverse=True, axis=0)
    firsts = merged_groups(first[first_of], named)
    order = np.argsort(firsts != np.arange(len(firsts)), kind="stable")
    do_turn = framing.tile is None and do_parts_turn(pictures[order])
    return GoodSet(
        indices=np.array(read)[distinct[order]],
        groups=np.unique(firsts, return_inverse=True)[1][order],
        tiles=np.array(tiles)[distinct[order]],
        do_turn=do_turn,
        do_stay=len(pictures) > 1 and not do_turn and do_parts_stay(pictures),
    )


def _near_copies(thumbnails: Tensor) -> Indices:
    """Parts in a fixture all look like copies. There, copies must also deviate alike."""
    copies = _first_copies(thumbnails)
    firsts, sizes = np.unique(copies, return_counts=True)
    are_variants = (2 * sizes > len(copies)) | (len(firsts) <= _MOST_VARIANTS)
    for first in firsts[are_variants]:
        members = np.flatnonzero(copies == first)
        alike = thumbnails[members.tolist()]
        copies[members] = members[_first_copies(alike - alike.mean(0))]
    return copies


def _first_copies(pictures: Tensor) -> Indices:
    records = np.stack([fingerprint(picture.numpy()) for picture in pictures])
    records["digest"] = np.arange(len(records))
    return find_copies(None, records)


def _usual_size(source: Source, sample: list[int], axes: Axes) -> Shape:
    headers = attempt_each(source, sample, partial(read_header, axes=axes))
    sizes = [(each.height, each.width) for _, each in headers if isinstance(each, Header)]
    return sorted(sizes, key=math.prod)[len(sizes) // 2]


def _stretching(framing: Framing, source: Source, sample: list[int]) -> Preprocessing:
    how = framing.preprocessing

    def extremes(item: object) -> np.ndarray:
        values = framing.read(item).tiles.swapaxes(0, 1).reshape(how.channels, -1)
        return np.quantile(
            values[:, :: 1 + values.shape[1] // _PIXELS_FOR_STRETCH], (1e-3, 0.999), 1
        )

    attempts = attempt_each(source, sample, extremes, are_large=True)
    low, high = np.median([each for _, each in attempts if isinstance(each, np.ndarray)], 0)
    # Bands differ widely in strength, where red, green and blue do not.
    if how.channels == 3:
        low, high = low.min(), high.max()
    black, white = _STRETCHED
    span = np.where(high > low, high - low, 1) / (white - black)
    mean = low + (np.array(how.mean) - black) * span
    return replace(how, mean=tuple(mean.tolist()), std=tuple((np.array(how.std) * span).tolist()))
