"""Fitting a `Surprise` to the patches of good images, in closed form."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.tasks.defects.predictors import (
    FromLayout,
    Grid,
    fit_layout,
    fit_neighbours,
    shifted_cells,
)
from homelearn.tasks.defects.surprise import Surprise

COORDINATES = 448
SHELVES = 8
MOST_LAYOUTS = 64
_LAYOUT_FOLDS = 4
# Of the errors' mean variance.
PATCH_RIDGE = 1.0
CELL_RIDGE = 0.1
# These suffice for a covariance.
_PATCHES_FOR_AXES = 10_000
_VIEWS_FOR_ERRORS = 16
_ROWS_A_BLOCK = 1024


@dataclass(frozen=True)
class GoodViews:
    grid: Grid
    patches: list[Tensor]
    """(P, D) for each view of a tile."""
    groups: Tensor
    """Of each view. Those of one group never predict each other."""
    is_plain: Tensor

    def where(self, is_kept: Tensor) -> "GoodViews":
        patches = [self.patches[view] for view in is_kept.nonzero()[:, 0].tolist()]
        return GoodViews(self.grid, patches, self.groups[is_kept], self.is_plain[is_kept])


@torch.no_grad()
def fit_surprise(views: GoodViews, with_layout: bool) -> Surprise:
    """It needs two groups. Its matrices are exact in float16, in which they are stored."""
    rng = torch.Generator().manual_seed(0)
    centre, spread, projection, lifting = _coordinate_system(views.patches, rng)

    def standardised(view: int) -> Tensor:
        return (views.patches[view] - centre) / spread

    shape = len(views.patches), len(views.patches[0]), len(projection)
    coordinates = torch.empty(shape, dtype=torch.float16)
    for view in range(len(coordinates)):
        coordinates[view] = linear(standardised(view), projection)
    shelf_of = views.groups.unique(return_inverse=True)[1] % SHELVES
    neighbours = fit_neighbours(coordinates, shelf_of, rng)

    def error(view: int) -> Tensor:
        predicted = neighbours(coordinates[view, None].float(), without=int(shelf_of[view]))
        return standardised(view) - linear(predicted[0], lifting)

    plain = _spread_over_groups(views)[:MOST_LAYOUTS]
    patch_whitening = _whitening(map(error, plain[:_VIEWS_FOR_ERRORS].tolist()), PATCH_RIDGE)
    layout = None
    cell_whitening = torch.empty(0)
    if with_layout:
        cells = shifted_cells(coordinates[plain].float(), views.grid)
        layout, cell_whitening = _layout_and_whitening(cells, shelf_of[plain] % _LAYOUT_FOLDS)
    return Surprise(
        views.grid,
        neighbours,
        layout,
        centre=centre,
        spread=spread,
        projection=projection,
        lifting=lifting,
        patch_whitening=patch_whitening,
        cell_whitening=cell_whitening,
    )


def _coordinate_system(patches: list[Tensor], rng: torch.Generator) -> tuple[Tensor, ...]:
    count = _PATCHES_FOR_AXES // len(patches) + 1
    drawn = [each[torch.randperm(len(each), generator=rng)[:count]] for each in patches]
    sample = torch.cat(drawn).float()
    spread, centre = torch.std_mean(sample, 0)
    spread += 1e-3 * spread.mean() + 1e-6
    variances, axes = _principal_axes(
        (rows - centre) / spread for rows in sample.split(_ROWS_A_BLOCK)
    )
    # Whitened wholly, faint directions would decide which patches are alike.
    scales = variances[:COORDINATES].clamp(min=1e-4) ** 0.25
    projection = _rounded(axes[:, :COORDINATES] / scales).T.contiguous()
    lifting = _rounded(axes[:, :COORDINATES] * scales).contiguous()
    return centre, spread, projection, lifting


def _spread_over_groups(views: GoodViews) -> Tensor:
    """The plain views: one of each group first, and then the others, shuffled."""
    plain = views.is_plain.nonzero()[:, 0]
    plain = plain[torch.randperm(len(plain), generator=torch.Generator().manual_seed(0))]
    groups = views.groups[plain]
    is_repeat = (groups[:, None] == groups).tril(-1).any(1)
    return plain[is_repeat.argsort(stable=True)]


def _layout_and_whitening(cells: Tensor, fold_of: Tensor) -> tuple[FromLayout, Tensor]:
    errors = []
    for fold in fold_of.unique():
        held_out = cells[fold_of == fold, 0]
        errors.append(held_out - fit_layout(cells[fold_of != fold])(held_out))
    layout = fit_layout(cells)
    layout.axes = _rounded(layout.axes)
    return layout, _whitening(torch.cat(errors), CELL_RIDGE)


def _whitening(errors: Iterable[Tensor], ridge: float) -> Tensor:
    variances, axes = _principal_axes(errors)
    return _rounded(axes * (variances + ridge * variances.mean() + 1e-6).rsqrt()).T.contiguous()


def _principal_axes(blocks: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Of blocks of rows, about the origin, the largest first."""
    products = torch.zeros(())
    count = 0
    for rows in blocks:
        columns = rows.T.contiguous()
        products = products + linear(columns, columns)
        count += len(rows)
    variances, axes = torch.linalg.eigh(products / count)
    return variances.flip(0).clamp(min=0), axes.flip(1)


def _rounded(values: Tensor) -> Tensor:
    return values.half().float()
