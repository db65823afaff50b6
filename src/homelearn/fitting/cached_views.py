"""Each training image and some views of it, through an encoder once, in pieces that continue."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from homelearn.augment.views import ViewSet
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
    manifest, cache, device = run.manifest(), PixelCache(run.cache_folder), hardware.device
    settings, size = manifest.settings, manifest.encoder.preprocessing.size
    assert settings.adapter
    count, area = settings.adapter.cached_views, manifest.views()[0].area
    batches = ImageBatches(cache, settings.augment, manifest.views(), device)
    mixed_precision = hardware.precision(manifest.precision) == "bfloat16"

    @torch.no_grad()
    def computed(number: int, rows: list[int]) -> Tensor:
        step = Step(number, 1, 1, len(rows), settings.loop.seed)
        stored, views = cache.take(rows, device), []
        for view in range(count):
            own = ViewSet(range(view, view + 1), size, area, solarises=False)
            images = batches.augmented(stored, step, own) if view else cache.resized(rows, size)
            with (
                torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision),
                fast_token_layers(),
            ):
                parts = images.to(device).split(max(1, _PIXELS_A_BATCH // size**2))
                views.append(torch.cat([features_of(part) for part in parts]))
        return torch.stack(views).bfloat16().cpu()

    pieces, has_advanced = [], False
    starts = range(0, len(cache), IMAGES_A_PIECE)
    with reusing_memory(device):
        for number, start in enumerate(track(starts, f"Views through the {name}", len(starts))):
            file = run.views_folder / f"{name} {number}.safetensors"
            if (piece := read_cached(file)) is None:
                if has_advanced and time.monotonic() >= deadline:
                    raise Stopped("out of time")
                rows = list(range(start, min(len(cache), start + IMAGES_A_PIECE)))
                piece, has_advanced = {"views": computed(number, rows)}, True
                write_whole(file, safetensors.torch.save(piece))
            pieces.append(piece["views"])
    return torch.cat(pieces, 1)
