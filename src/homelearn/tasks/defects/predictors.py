"""Two predictors of a good image's patches. A defect is what they cannot predict.

Both take (N, P, K) principal coordinates. The good images lie on shelves, and each shelf's can be
predicted without it, which shows how a good image's prediction usually errs.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear

Grid = tuple[int, int]

# Only the first coordinates are searched.
KEY_WIDTH = 128
NEIGHBOURS = 3
MOST_PATCHES = 2**15
_PATCHES_FOR_RARITY = 1024
LAYOUT_WIDTH = 256
MOST_LAYOUT_AXES = 160
# By a patch, down and across. Without them, a part that is a little off its place would fail.
_SHIFTS = ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))
# Of the examples' mean squared length.
LAYOUT_RIDGE = 0.05


class FromNeighbours(nn.Module):
    """The mean of the most similar good patches, wherever they lay.

    Each shelf gives at most one, so a defect in one good image cannot excuse its like.
    """

    shelves: Tensor
    """(shelves, M, K)."""

    def __init__(self, shelves: Tensor) -> None:
        super().__init__()
        self.register_buffer("shelves", shelves)

    def forward(self, patches: Tensor, without: int | None = None) -> Tensor:
        queries = patches[..., :KEY_WIDTH].flatten(0, 1).contiguous()
        searched = [shelf for shelf in range(len(self.shelves)) if shelf != without]
        nearness = []
        places = []
        for shelf in searched:
            best, place = _nearness(queries, self.shelves[shelf, :, :KEY_WIDTH]).max(1)
            nearness.append(best)
            places.append(place + shelf * self.shelves.shape[1])
        count = min(NEIGHBOURS, (len(self.shelves) + 1) // 2)
        chosen = torch.stack(places, 1).gather(1, torch.stack(nearness, 1).topk(count).indices)
        return self.shelves.flatten(0, 1)[chosen].mean(1).view(patches.shape)


class FromLayout(nn.Module):
    """The mixture of good images that is most like the whole image, by ridge regression.

    It cannot predict a part that is missing, misplaced, or at odds with the others.
    """

    mean: Tensor
    axes: Tensor
    """(A, cells × K): the good images' principal axes, each shrunk by the ridge."""

    def __init__(self, mean: Tensor, axes: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("axes", axes)

    def forward(self, cells: Tensor) -> Tensor:
        shares = (cells.flatten(1) - self.mean) @ self.axes.T
        return (self.mean + shares @ self.axes).view(cells.shape)


def as_cells(patches: Tensor, grid: Grid) -> Tensor:
    """(N, P / 4, K): means of 2 × 2 patches."""
    return F.avg_pool2d(_planes(patches, grid), 2).flatten(2).mT


def shifted_cells(patches: Tensor, grid: Grid) -> Tensor:
    """(N, shifts, P / 4, K). The first is not shifted."""
    rows, columns = grid
    padded = F.pad(_planes(patches, grid), (1, 1, 1, 1), "replicate")
    shifted = (padded[..., 1 + y : 1 + y + rows, 1 + x : 1 + x + columns] for y, x in _SHIFTS)
    return torch.stack([F.avg_pool2d(each, 2).flatten(2).mT for each in shifted], 1)


def _planes(patches: Tensor, grid: Grid) -> Tensor:
    return torch.unflatten(patches[..., :LAYOUT_WIDTH], 1, grid).movedim(3, 1)


def fit_neighbours(patches: Tensor, shelf_of: Tensor, rng: torch.Generator) -> FromNeighbours:
    """Rare patches are kept first, as k-means++ draws its centres. Background needs few."""
    keys = patches[..., :KEY_WIDTH]
    by_shelf = [shelf_of == shelf for shelf in shelf_of.unique()]
    room = min(MOST_PATCHES // len(by_shelf), int(shelf_of.bincount().max()) * patches.shape[1])
    shelves = []
    for is_own in by_shelf:
        own = patches[is_own].flatten(0, 1)
        if len(own) > room:
            images = (~is_own).nonzero()[:, 0]
            drawn = images[torch.randint(len(images), (_PATCHES_FOR_RARITY,), generator=rng)]
            others = keys[drawn, torch.randint(keys.shape[1], drawn.shape, generator=rng)]
            queries = keys[is_own].flatten(0, 1).float()
            squared = queries.square().sum(1) - 2 * _nearness(queries, others.float()).amax(1)
            own = own[torch.multinomial(squared.square() + 1e-12, room, generator=rng)]
        shelves.append(own[torch.arange(room) % len(own)])
    return FromNeighbours(torch.stack(shelves).float())


def fit_layout(cells: Tensor) -> FromLayout:
    """To (N, shifts, cells, K)."""
    rows = cells.flatten(0, 1).flatten(1)
    mean = rows.mean(0)
    examples = rows - mean
    energies, mixtures = torch.linalg.eigh(linear(examples, examples))
    ridge = LAYOUT_RIDGE * energies.mean() + 1e-3
    shrunk = (mixtures * (energies.clamp(min=0) + ridge).rsqrt())[:, -MOST_LAYOUT_AXES:]
    return FromLayout(mean, shrunk.T @ examples)


def _nearness(queries: Tensor, keys: Tensor) -> Tensor:
    """Less half the squared distance, but for a constant of each query."""
    return linear(queries, keys.contiguous(), -keys.square().sum(1) / 2)
