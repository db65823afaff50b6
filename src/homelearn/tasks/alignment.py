"""Laying one thumbnail over another, through crops, flips and turns, and comparing the two."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

_FREQUENCIES = 8
_SPANS = [(start / 10, length / 10) for length in range(10, 5, -1) for start in range(11 - length)]
"""Where a crop begins, and how long it is, along one side."""
_SYMMETRIES = torch.tensor(
    [[[x, 0], [0, y]] for x in (1.0, -1.0) for y in (1.0, -1.0)]
    + [[[0, x], [y, 0]] for x in (1.0, -1.0) for y in (1.0, -1.0)]
)
_REFINEMENTS = (16, 16, 16, 16, 32, 32)
_FINEST_CYCLES = 11
_PATCH_SIDE = 3


def outlines(grey: Tensor) -> Tensor:
    """For (N, S, S) images, rows that no flip, quarter turn or exposure changes."""
    cosines = _cosines(grey.shape[-1])[0]
    sizes = _sharpened(cosines @ grey @ cosines.T).abs().sqrt()
    return ((sizes + sizes.mT).tril() + (sizes - sizes.mT).abs().triu(1)).flatten(1)


def rough_alignments(grey: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """For (N, S, S) images and (N, K, S, S) others: the crop of each that is most like an other.

    Gives (N, K) correlations, and (N, K, 2, 3) affine maps from an other's grid into the image.
    """
    cosines = _cosines(grey.shape[-1])
    spans = len(_SPANS)
    flat = cosines.flatten(0, 1)
    crops = (flat @ grey @ flat.T).view(len(grey), spans, _FREQUENCIES, spans, _FREQUENCIES)
    crops = _sharpened(crops.transpose(2, 3)).flatten(3).flatten(1, 2)
    whole = _sharpened(cosines[0] @ others @ cosines[0].T)
    signs = (-1.0) ** torch.arange(_FREQUENCIES)
    rising = torch.ones(_FREQUENCIES)
    flips = [torch.outer(y, x) for x in (rising, signs) for y in (rising, signs)]
    turned = [whole * flip for flip in flips] + [whole.mT * flip for flip in flips]
    correlations = torch.stack(turned, 2).flatten(3).flatten(1, 2) @ crops.mT
    best, index = correlations.view(*others.shape[:2], -1).max(2)
    symmetry, row, column = torch.unravel_index(index, (len(_SYMMETRIES), spans, spans))
    start, length = torch.tensor(_SPANS)[torch.stack([column, row], 2)].unbind(3)
    scaling = length[..., None] * _SYMMETRIES[symmetry]
    return best, torch.cat([scaling, (2 * start + length - 1)[..., None]], 3)


def refined(grey: Tensor, others: Tensor, maps: Tensor) -> Tensor:
    """(N, 2, 3) maps after some Gauss-Newton steps (Lucas and Kanade's, inverse compositional)."""
    last_row = torch.tensor([0.0, 0.0, 1.0]).expand(len(maps), 1, 3)
    for size in sorted(set(_REFINEMENTS)):
        image, target = (F.adaptive_avg_pool2d(each[:, None], size) for each in (grey, others))
        target = _standardised(target)
        down, across = (each.flatten(1) * size / 2 for each in torch.gradient(target, dim=(2, 3)))
        points = _points(size)
        slopes = torch.cat([across[:, None] * points, down[:, None] * points], 1)
        solver = torch.linalg.inv(slopes @ slopes.mT + 0.01 * torch.eye(6)) @ slopes
        for _ in range(_REFINEMENTS.count(size)):
            error = _standardised(warped(image, maps)) - target
            step = (solver @ error.view(len(maps), -1, 1)).view(-1, 2, 3).clamp(-0.1, 0.1)
            maps = maps @ torch.cat([torch.eye(2, 3) - step, last_row], 1)
    return maps


def warped(images: Tensor, maps: Tensor) -> Tensor:
    grid = _grid(maps, images.shape[-1])
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def difference(images: Tensor, others: Tensor) -> Tensor:
    """1 less the correlation of (N, C, S, S) pairs, so that exposure does not count."""
    return 1 - (_standardised(images) * _standardised(others)).sum((1, 2, 3))


def patch_differences(images: Tensor, others: Tensor) -> Tensor:
    """(N, H, W) by patch, in units of a picture's variance. No change of its tones counts."""
    tones = others.flatten(2).sort(2).values
    # Equal tones must stay equal, so each goes to the middle of its ranks.
    flat = images.flatten(2)
    own = flat.sort(2).values
    ranks = (torch.searchsorted(own, flat) + torch.searchsorted(own, flat, right=True) - 1) // 2
    errors = (tones.gather(2, ranks).view_as(others) - others).square().mean(1)
    variance = others.var((2, 3)).mean(1).clamp(min=1e-6)
    return F.avg_pool2d(errors, _PATCH_SIDE, 1) / variance[:, None, None]


def detail_difference(grey: Tensor, others: Tensor) -> Tensor:
    """1 less the phase correlation. Fine grain counts as much as the shapes that a class shares."""
    size = grey.shape[-1]
    taper = torch.hann_window(size + 2, periodic=False)[1:-1].sqrt()
    first, second = (
        torch.fft.rfft2(_standardised(each[:, None])[:, 0] * taper * taper[:, None])
        for each in (grey, others)
    )
    cycles = torch.fft.fftfreq(size, 1 / size)[:, None].hypot(torch.fft.rfftfreq(size, 1 / size))
    product = (first * second.conj())[:, (cycles > 1.5) & (cycles <= _FINEST_CYCLES)]
    agreement: Tensor = product.real / (product.abs() + 1e-6)
    return 1 - agreement.mean(1)


@cache
def _cosines(size: int) -> Tensor:
    """(spans, frequencies, size): the DCT of each span, integrated over each pixel."""
    start, length = torch.tensor(_SPANS).T[:, :, None, None]
    edges = ((torch.linspace(0, 1, size + 1) - start) / length).clamp(0, 1)
    frequency = torch.arange(_FREQUENCIES)[:, None]
    return torch.diff(edges * torch.sinc(frequency * edges))


def _sharpened(coefficients: Tensor) -> Tensor:
    """Of unit length, with each frequency about as strong as the others in a natural image."""
    frequency = torch.arange(float(_FREQUENCIES))
    weighted = coefficients * frequency.hypot(frequency[:, None])
    return F.normalize(weighted.flatten(-2), dim=-1, eps=1e-4).view_as(weighted)


def _standardised(images: Tensor) -> Tensor:
    centred = images - images.mean((2, 3), keepdim=True)
    return F.normalize(centred.flatten(1), eps=1e-4).view_as(images)


def _grid(maps: Tensor, size: int) -> Tensor:
    return (_points(size).T @ maps.mT).view(-1, size, size, 2)


@cache
def _points(size: int) -> Tensor:
    """(3, size²): each pixel's x and y, from −1 to 1, and a 1."""
    centres = (2 * torch.arange(size) + 1) / size - 1
    return torch.stack([centres.repeat(size), centres.repeat_interleave(size), torch.ones(size**2)])
