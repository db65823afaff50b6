"""The views of each step, as a function of (seed, step)."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.augment.views import View, augment
from homelearn.core.method import Step, Views
from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache
from homelearn.data.preprocessing import Preprocessing
from homelearn.networks.encoders import memory_format
from homelearn.options import Settings


def plan_views(settings: Settings, fixed_size: bool) -> tuple[list[View], list[View]]:
    """The large views, and multi-crop's small ones, which show a quarter as much."""
    size, area = settings.crop_size, (settings.min_crop, settings.max_crop)
    large = [View(size, area, may_solarise=index % 2 == 1) for index in range(settings.views)]
    small = View(size if fixed_size else size // 2, (area[0] / 2, (area[0] + area[1]) / 4), False)
    return large, [small] * settings.small_views


class Batches:
    def __init__(
        self,
        cache: PixelCache,
        preprocessing: Preprocessing,
        settings: Settings,
        device: torch.device,
        fixed_size: bool = False,
    ) -> None:
        self._cache, self._preprocessing = cache, preprocessing
        self._settings, self._device = settings, device
        self._large, self._small = plan_views(settings, fixed_size)
        self._order: tuple[int, NDArray[np.int64]] | None = None
        self._reader = ThreadPoolExecutor(1)
        self._ahead: tuple[int, Future[Tensor]] | None = None

    def __len__(self) -> int:
        return len(self._cache)

    def views(self, step: Step) -> Views:
        images = self._images(step)
        layout, views = memory_format(self._settings.encoder), []
        for number, view in enumerate([*self._large, *self._small]):
            normalised = self._preprocessing.normalise(self.augmented(images, step, number, view))
            views.append(normalised.contiguous(memory_format=layout))
        return Views(views[: len(self._large)], views[len(self._large) :])

    def augmented(self, images: Tensor, step: Step, number: int, view: View) -> Tensor:
        return augment(
            images,
            view,
            self._settings,
            step.generator("view", number),
            batch_size=step.batch_size,
            rows=step.ranks.rows(step.batch_size),
            bounded=self._cache.layout.as_bytes,
        )

    def rows(self, step: Step, index: int) -> list[int]:
        """This process's images in step `index`. What an epoch leaves over changes each time."""
        epoch, position = divmod(index, step.per_epoch)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, generator(step.seed, "order", epoch).permutation(len(self._cache))
        batch = self._order[1][position * step.batch_size :][: step.batch_size]
        rows: list[int] = batch[step.ranks.rows(step.batch_size)].tolist()
        return rows

    def _images(self, step: Step) -> Tensor:
        if self._device.type == "cpu":
            # A reader thread would only take a core from the step.
            return self._cache.take(self.rows(step, step.index), self._device)

        def start(index: int) -> tuple[int, Future[Tensor]]:
            return index, self._reader.submit(
                self._cache.take, self.rows(step, index), self._device
            )

        ready = self._ahead if self._ahead and self._ahead[0] == step.index else start(step.index)
        self._ahead = start(step.index + 1)
        return ready[1].result()
