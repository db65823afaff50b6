"""Each training image and some views of it, through an encoder once, in pieces that continue."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from homelearn.augment.views import ViewSet
from homelearn.core.devices import in_parts, send
from homelearn.core.files import write_whole
from homelearn.core.messages import track
from homelearn.core.method import Step
from homelearn.data.cache import PixelCache
from homelearn.models.token_layers import fast_token_layers
from homelearn.runs.folder import Run
from homelearn.training.batches import ImageBatches
from homelearn.training.hardware import Hardware, reusing_memory
from homelearn.training.loop import Ending

IMAGES_A_PIECE = 64
_PIXELS_A_BATCH = 2**19


@dataclass
class Stopped(Exception):
    """The work so far is on disk."""

    ending: Ending


def read_cached(file: Path) -> dict[str, Tensor] | None:
    try:
        return safetensors.torch.load(file.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return None


def view_features(
    run: Run,
    name: str,
    features_of: Callable[[Tensor], Tensor],
    hardware: Hardware,
    deadline: float,
) -> Tensor:
    """(views, N, D) in bfloat16. View 0 is the plain image. All are the same each time."""
    return torch.cat(list(cached_pieces(run, name, features_of, hardware, deadline)), 1)


def cached_pieces(
    run: Run,
    name: str,
    features_of: Callable[[Tensor], Tensor],
    hardware: Hardware,
    deadline: float,
) -> Iterator[Tensor]:
    """This process's share of the pieces. One that is on disk is not computed again."""
    manifest = run.manifest()
    cache = PixelCache(run.cache_folder)
    device = hardware.device
    settings = manifest.settings
    size = manifest.encoder.preprocessing.size
    assert settings.adapter
    count = settings.adapter.cached_views
    area = manifest.views()[0].area
    batches = ImageBatches(cache, settings.augment, manifest.views(), device)
    at_once = max(1, _PIXELS_A_BATCH // size**2) if device.type == "cpu" else IMAGES_A_PIECE

    @torch.no_grad()
    def computed(number: int, rows: list[int]) -> Tensor:
        step = Step(number, 1, 1, len(rows), settings.loop.seed)
        stored = cache.take(rows, device)
        views = []
        for view in range(count):
            own = ViewSet(range(view, view + 1), size, area, solarises=False)
            images = batches.augmented(stored, step, own) if view else cache.resized(rows, size)
            with hardware.autocast(manifest.precision), fast_token_layers():
                views.append(in_parts(features_of, send(images, device), at_once))
        return torch.stack(views).bfloat16().cpu()

    has_advanced = False
    ranks = hardware.ranks
    numbers = range(ranks.rank, -(-len(cache) // IMAGES_A_PIECE), ranks.count)
    with reusing_memory(device):
        for number in track(numbers, f"Views through the {name}", len(numbers)):
            file = run.views_folder / f"{name} {number}.safetensors"
            if (piece := read_cached(file)) is None:
                if has_advanced and time.monotonic() >= deadline:
                    raise Stopped("out of time")
                rows = list(range(len(cache))[number * IMAGES_A_PIECE :][:IMAGES_A_PIECE])
                piece = {"views": computed(number, rows)}
                has_advanced = True
                write_whole(file, safetensors.torch.save(piece))
            yield piece["views"]
