"""Cheap signs of whether training works: effective rank, agreement between views, collapse."""

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.moments.inputs import standardise

COLLAPSED_RANK = 4.0
COLLAPSED_SPREAD = 1e-3
COLLAPSED_DIRECTIONS = 2.5
NOISE_CORRELATION = 0.04


def effective_rank(z: Tensor) -> float:
    """exp of the entropy of the standardised features' singular values (RankMe); 0 if all dead."""
    z = standardise(z.detach().cpu()).double()
    gram = z.T @ z if z.shape[1] < len(z) else z @ z.T
    singular = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt()
    if singular.sum() == 0:
        return 0.0
    return float(torch.special.entr(singular / singular.sum()).sum().exp())


def spread(z: Tensor) -> float:
    """How far samples lie from their mean, relative to their length."""
    z = z.detach().float()
    return float((z - z.mean(0)).norm() / (z.norm() + 1e-30))


def agreement(a: Tensor, b: Tensor) -> float:
    """The share of images whose nearest image in the other view is itself."""
    a = F.normalize(a.float() - a.float().mean(0))
    b = F.normalize(b.float() - b.float().mean(0))
    return float(((a @ b.T).argmax(1) == torch.arange(len(a), device=a.device)).float().mean())


def retrieval_accuracy(views: Tensor, images: Tensor) -> float:
    """Percent of views i whose nearest image is i, or one that cannot be told from it."""
    centre = images.mean(0)
    similarity = F.normalize(views - centre) @ F.normalize(images - centre).T
    return 100 * float((similarity.diagonal() >= similarity.amax(1) - 1e-6).float().mean())


def is_noise(images: Tensor) -> bool:
    """Whether no pixel of (N, C, S, S) images tells the value or the spread of one a little away.

    Next neighbours are not asked, as resizing and compression tie those together in any image.
    """
    grey = images.mean(1) - images.mean((0, 1))
    for values in (grey, grey.abs() - grey.abs().mean(0)):
        limit = max(NOISE_CORRELATION, 6 / values.numel() ** 0.5) * values.square().mean()
        for lag in (lag for lag in (2, 3, 4, 6, 8) if lag < grey.shape[1]):
            for oriented in (values, values.mT):
                if (oriented[:, lag:] * oriented[:, :-lag]).mean().abs() > limit:
                    return False
    return grey.shape[1] > 2


def collapse(z: Tensor) -> str | None:
    """How these embeddings have collapsed, if they have. Too few rows prove nothing."""
    if spread(z) < COLLAPSED_SPREAD:
        return "gives nearly the same output for every image"
    rank = effective_rank(z)
    if rank < min(COLLAPSED_RANK, min(z.shape) / 4):
        return f"has an effective rank of only {rank:.1f}"
    return None


def projector_collapse(z: Tensor) -> str | None:
    """As `collapse`, and also if a direction or two hold nearly all the variance.

    A little noise keeps the effective rank up then. No loss wants that of a projector, while a
    sound encoder may show it on simple images.
    """
    standardised = standardise(z.detach())
    gram = standardised @ standardised.T
    directions = float(gram.trace().square() / gram.square().sum())
    if directions < min(COLLAPSED_DIRECTIONS, min(z.shape) / 4):
        return collapse(z) or f"has its variance in only {directions:.1f} directions"
    return collapse(z)
