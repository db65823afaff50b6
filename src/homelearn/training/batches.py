"""The views of each step, as a function of (seed, step)."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.augment.views import ViewSet, augment
from homelearn.core.devices import send
from homelearn.core.method import Step, Views
from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache, as_float
from homelearn.data.preprocessing import Preprocessing
from homelearn.networks.encoders import memory_format
from homelearn.options import Settings

# The images stay on the device if they take no more than this: a share of a CUDA device's free
# memory, or bytes of the memory that other devices share with the whole system.
RESIDENT_SHARE, RESIDENT_BYTES = 0.25, 2**28


def plan_views(settings: Settings, fixed_size: bool) -> tuple[ViewSet, ViewSet]:
    """The large views, and multi-crop's small ones, which show a quarter as much."""
    size, area = settings.crop_size, (settings.min_crop, settings.max_crop)
    small_size, small_area = size if fixed_size else size // 2, (area[0] / 2, sum(area) / 4)
    numbers = range(settings.views + settings.small_views)
    return (
        ViewSet(numbers[: settings.views], size, area, solarises=True),
        ViewSet(numbers[settings.views :], small_size, small_area, solarises=False),
    )


def stays_on_device(cache: PixelCache, device: torch.device) -> bool:
    if device.type != "cuda":
        return cache.nbytes <= RESIDENT_BYTES
    return cache.nbytes <= RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


class Batches:
    def __init__(
        self,
        cache: PixelCache,
        preprocessing: Preprocessing,
        settings: Settings,
        device: torch.device,
        fixed_size: bool = False,
        half: bool = False,
    ) -> None:
        """With `half`, the network computes in bfloat16."""
        self.cache, self._preprocessing = cache, preprocessing
        self._settings, self._device = settings, device
        self._large, self._small = plan_views(settings, fixed_size)
        # bfloat16 rounds bytes no more coarsely than an image library does after each operation.
        # Scaling each image up would magnify that, and a rotation needs finer coordinates.
        exact = settings.normalise_each or settings.rotate or not cache.layout.as_bytes
        self._dtype = torch.bfloat16 if half and not exact else torch.float32
        self._order: tuple[int, NDArray[np.int64]] | None = None
        self._reader = ThreadPoolExecutor(1)
        self._ahead: tuple[int, Future[Tensor]] | None = None

    def __len__(self) -> int:
        return len(self.cache)

    def views(self, step: Step) -> Views:
        images = self._images(step)

        def made(views: ViewSet) -> Sequence[Tensor]:
            if not views.count:
                return ()
            normalised = self._preprocessing.normalise(self.augmented(images, step, views))
            laid_out = normalised.contiguous(memory_format=memory_format(self._settings.encoder))
            return [laid_out[index :: views.count] for index in range(views.count)]

        return Views(made(self._large), made(self._small))

    def augmented(self, images: Tensor, step: Step, views: ViewSet) -> Tensor:
        return augment(
            images,
            views,
            self._settings,
            partial(step.generator, "view"),
            batch_size=step.batch_size,
            rows=step.ranks.rows(step.batch_size),
            bounded=self.cache.layout.as_bytes,
        )

    def rows(self, step: Step, index: int) -> list[int]:
        """This process's images in step `index`. What an epoch leaves over changes each time."""
        epoch, position = divmod(index, step.per_epoch)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, generator(step.seed, "order", epoch).permutation(len(self.cache))
        batch = self._order[1][position * step.batch_size :][: step.batch_size]
        rows: list[int] = batch[step.ranks.rows(step.batch_size)].tolist()
        return rows

    @cached_property
    def _resident(self) -> Tensor | None:
        stays = stays_on_device(self.cache, self._device)
        return self.cache.whole(self._device) if stays else None

    def _images(self, step: Step) -> Tensor:
        if self._resident is not None:
            rows = send(torch.tensor(self.rows(step, step.index)), self._device)
            return as_float(self._resident.index_select(0, rows), self._dtype)
        if self._device.type == "cpu":
            # A reader thread would only take a core from the step.
            return self.cache.take(self.rows(step, step.index), self._device, self._dtype)

        def start(index: int) -> tuple[int, Future[Tensor]]:
            return index, self._reader.submit(
                self.cache.take, self.rows(step, index), self._device, self._dtype
            )

        ready = self._ahead if self._ahead and self._ahead[0] == step.index else start(step.index)
        self._ahead = start(step.index + 1)
        return ready[1].result()
