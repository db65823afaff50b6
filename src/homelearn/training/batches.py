"""The views of each step, as a function of (seed, step)."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.augment.options import AugmentOptions
from homelearn.augment.views import ViewSet, augment
from homelearn.core.devices import send
from homelearn.core.method import Step, Views
from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache, as_float

# The images stay on the device if they take no more than this: a share of a CUDA device's free
# memory, or bytes of the memory that other devices share with the whole system.
RESIDENT_SHARE = 0.25
RESIDENT_BYTES = 2**28


def stays_on_device(cache: PixelCache, device: torch.device) -> bool:
    if device.type != "cuda":
        return cache.nbytes <= RESIDENT_BYTES
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return cache.nbytes <= RESIDENT_SHARE * free_bytes


class ImageOrder:
    def __init__(self, images: int, allowed: NDArray[np.int64] | None = None) -> None:
        """Where only some are `allowed`, a few of them come twice in an epoch."""
        self._images = images
        self._allowed = np.arange(images) if allowed is None else allowed
        self._epoch: int | None = None
        self._order: NDArray[np.int64] = np.empty(0, np.int64)

    def rows(self, step: Step, index: int) -> list[int]:
        """This process's images in step `index`. What an epoch leaves over changes each time."""
        epoch, position = divmod(index, step.per_epoch)
        if epoch != self._epoch:
            shuffled = generator(step.seed, "order", epoch).permutation(self._allowed)
            self._order = np.resize(shuffled, self._images)
            self._epoch = epoch
        start = position * step.batch_size
        batch = self._order[start : start + step.batch_size]
        rows: list[int] = batch[step.ranks.rows(step.batch_size)].tolist()
        return rows


class ImageBatches:
    def __init__(
        self,
        cache: PixelCache,
        options: AugmentOptions,
        views: tuple[ViewSet, ViewSet],
        device: torch.device,
        may_round: bool = False,
        allowed: NDArray[np.int64] | None = None,
    ) -> None:
        """With `may_round`, the encoder takes bfloat16 as well as float32."""
        self.cache = cache
        self._options = options
        self._views = views
        self._device = device
        # bfloat16 rounds bytes no more coarsely than an image library does after each operation,
        # but a rotation needs finer coordinates.
        rounds = may_round and cache.layout.as_bytes and not options.rotate
        self._dtype = torch.bfloat16 if rounds else torch.float32
        self._order = ImageOrder(len(cache), allowed)
        self._reader = ThreadPoolExecutor(1)
        self._prefetched: dict[int, Future[Tensor]] = {}
        """At most one batch, by the index of its step."""

    def views(self, step: Step) -> Views:
        images = self._images(step)

        def make(views: ViewSet) -> Sequence[Tensor]:
            if not views.count:
                return ()
            augmented = self.augmented(images, step, views)
            return [augmented[index :: views.count] for index in range(views.count)]

        large, small = self._views
        return Views(large=make(large), small=make(small))

    def views_with(self, targets: Tensor, step: Step) -> Views:
        """`targets` has a row for each image."""
        rows = self._order.rows(step, step.index)
        return replace(self.views(step), targets=send(targets[rows], self._device))

    def augmented(self, images: Tensor, step: Step, views: ViewSet) -> Tensor:
        return augment(
            images,
            views,
            self._options,
            partial(step.generator, "view"),
            batch_size=step.batch_size,
            rows=step.ranks.rows(step.batch_size),
            bounded=self.cache.layout.as_bytes,
        )

    @cached_property
    def _resident(self) -> Tensor | None:
        if not stays_on_device(self.cache, self._device):
            return None
        return self.cache.whole(self._device)

    def _images(self, step: Step) -> Tensor:
        if self._resident is not None:
            rows = send(torch.tensor(self._order.rows(step, step.index)), self._device)
            return as_float(self._resident.index_select(0, rows), self._dtype)
        if self._device.type == "cpu":
            # A reader thread would only take a core from the step.
            return self.cache.take(self._order.rows(step, step.index), self._device, self._dtype)

        def start_reading(index: int) -> Future[Tensor]:
            rows = self._order.rows(step, index)
            return self._reader.submit(self.cache.take, rows, self._device, self._dtype)

        batch = self._prefetched.get(step.index) or start_reading(step.index)
        self._prefetched = {step.index + 1: start_reading(step.index + 1)}
        return batch.result()
