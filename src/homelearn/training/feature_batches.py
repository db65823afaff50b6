"""An adapter's batches: cached features in place of pixels, and neighbours as further views."""

import torch
from torch import Tensor

from homelearn.core.devices import send
from homelearn.core.method import Step, Views
from homelearn.training.batches import ImageOrder


class FeatureBatches:
    def __init__(self, features: Tensor, neighbours: Tensor, views: int) -> None:
        """`features` is (cached views, N, D), and `neighbours` holds (N, K) rows."""
        self.features = features
        self._neighbours = neighbours.numpy()
        self._views = views
        self._order = ImageOrder(features.shape[1])

    def views(self, step: Step) -> Views:
        rows = self._order.rows(step, step.index)
        local = step.ranks.rows(step.batch_size)
        # Every process draws for the global batch, so that their number changes nothing.
        rng = step.generator("cached views")
        shape = (self._views, step.batch_size)
        cached_views = rng.integers(len(self.features), size=shape)[:, local]
        neighbour_columns = rng.integers(self._neighbours.shape[1], size=shape)[:, local]
        images = self._neighbours[rows, neighbour_columns]
        images[0] = rows
        flat_indices = cached_views * len(self._neighbours) + images
        indices = send(torch.from_numpy(flat_indices), self.features.device)
        return Views(self.features.flatten(0, 1)[indices].unbind())
