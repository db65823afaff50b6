"""How closely one encoder's embeddings of some images follow another's."""

import torch.nn.functional as F
from msgspec import Struct
from torch import Tensor

from homelearn.tasks.neighbours import nearest_neighbours

NEIGHBOURS = 10
FEWEST_COMPARED = 8


class Likeness(Struct, frozen=True, kw_only=True):
    images: int
    cosine: float
    """The mean, with both measured from the mean of the original's."""
    length_error: float
    """The median, in percent."""
    shared_neighbours: float
    """The share of an image's nearest others that are the same for both, in percent."""

    def __str__(self) -> str:
        return (
            f"a mean cosine of {self.cosine:.3f}, lengths within {self.length_error:.1f}% at the "
            f"median, and {self.shared_neighbours:.0f}% of the same nearest neighbours"
        )


def likeness(copy: Tensor, original: Tensor, count: int) -> Likeness:
    """Of the first `count` of two sets of (N, D) rows. All rows can be their neighbours."""
    # Embeddings that share a large mean would seem alike whatever they said of the images.
    centre = original.mean(0)
    ours, theirs = (F.normalize(rows - centre) for rows in (copy, original))
    ratios = copy[:count].norm(dim=1) / original[:count].norm(dim=1).clamp(min=1e-12)
    neighbours = min(NEIGHBOURS, max(1, len(original) // 10))
    by_us, by_them = (nearest_neighbours(units, neighbours)[:count] for units in (ours, theirs))
    is_shared = (by_us[:, :, None] == by_them[:, None]).any(2)
    return Likeness(
        images=count,
        cosine=float((ours * theirs)[:count].sum(1).mean()),
        length_error=100 * float((ratios - 1).abs().median()),
        shared_neighbours=100 * float(is_shared.float().mean()),
    )
