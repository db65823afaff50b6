"""From an image's patches to a map of how surprising each is, after good images."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.linear import linear
from homelearn.tasks.defects.predictors import FromLayout, FromNeighbours, Grid, as_cells

# Of the patches. Their mean is the image's score.
HIGHEST_SHARE = 0.005
# Of an image's median error. Another lot or light raises all its patches, and a defect only some.
FORGIVEN_SHARE = 0.5


class Surprise(nn.Module):
    """Maps (N, P, D) patches to (N, predictors, rows, columns) lengths of errors.

    A length is Mahalanobis's, among the errors on good images.
    """

    centre: Tensor
    spread: Tensor
    projection: Tensor
    """(K, D): from standardised patches to their principal coordinates, half whitened."""
    lifting: Tensor
    """(D, K): the way back."""
    patch_whitening: Tensor
    cell_whitening: Tensor
    """Empty without a layout."""

    def __init__(
        self, grid: Grid, neighbours: FromNeighbours, layout: FromLayout | None, **tensors: Tensor
    ) -> None:
        super().__init__()
        self.grid = grid
        self.neighbours = neighbours
        self.layout = layout
        for name in Surprise.__annotations__:
            self.register_buffer(name, tensors[name])

    @classmethod
    def of_state(cls, grid: Grid, state: Mapping[str, Tensor]) -> "Surprise":
        layout = None
        if len(state["cell_whitening"]):
            layout = FromLayout(*(state[f"layout.{name}"] for name in FromLayout.__annotations__))
        own = {name: state[name] for name in cls.__annotations__}
        return cls(grid, FromNeighbours(state["neighbours.shelves"]), layout, **own)

    def forward(self, patches: Tensor) -> Tensor:
        rows, columns = self.grid
        standardised = (patches - self.centre) / self.spread
        coordinates = linear(standardised, self.projection)
        errors = standardised - linear(self.neighbours(coordinates), self.lifting)
        fine = _lengths(errors, self.patch_whitening).view(-1, 1, rows, columns)
        if self.layout is None:
            return fine
        cells = as_cells(coordinates, self.grid)
        lengths = _lengths(cells - self.layout(cells), self.cell_whitening)
        coarse = lengths.view(-1, 1, rows // 2, columns // 2)
        return torch.cat([fine, F.interpolate(coarse, self.grid, mode="bilinear")], 1)


def scores_of(maps: Tensor) -> Tensor:
    """Of (..., rows, columns)."""
    values = maps.flatten(-2)
    return values.topk(max(1, round(HIGHEST_SHARE * values.shape[-1]))).values.mean(-1)


def _lengths(errors: Tensor, whitening: Tensor) -> Tensor:
    lengths: Tensor = linear(errors, whitening).norm(dim=2)
    # ONNX has no median.
    median = lengths.topk(lengths.shape[1] // 2).values[:, -1:]
    return lengths - FORGIVEN_SHARE * median
