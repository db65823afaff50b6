"""Each training image and some views of it, through an encoder once, in pieces that continue."""

import math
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
from homelearn.fitting.fit import Fit
from homelearn.models.token_layers import fast_token_layers
from homelearn.training.batches import ImageBatches
from homelearn.training.hardware import reusing_memory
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


def view_features(fit: Fit, name: str, features_of: Callable[[Tensor], Tensor]) -> Tensor:
    """(views, N, D) in bfloat16. View 0 is the plain image. All are the same each time."""
    return torch.cat(list(_cached_pieces(fit, name, features_of)), 1)


def cache_backbone_views(fit: Fit) -> bool:
    """Pass this process's share of the images through the backbone. False if time ran out."""
    if fit.run.adapter_inputs_file.exists():
        return True
    encoder = fit.run.encoder(str(fit.hardware.device))
    try:
        for _ in _cached_pieces(fit, "backbone", encoder.pooled):
            pass
    except Stopped:
        return False
    return True


def _cached_pieces(
    fit: Fit, name: str, features_of: Callable[[Tensor], Tensor]
) -> Iterator[Tensor]:
    """This process's share of the pieces. One that is on disk is not computed again."""
    manifest = fit.run.manifest()
    cache = PixelCache(fit.run.cache_folder)
    device = fit.hardware.device
    settings = manifest.settings
    size = manifest.encoder.preprocessing.size
    assert settings.adapter
    view_count = settings.adapter.cached_views
    large_views, _ = manifest.views()
    batches = ImageBatches(cache, settings.augment, manifest.views(), device)
    at_once = max(1, _PIXELS_A_BATCH // size**2) if device.type == "cpu" else IMAGES_A_PIECE

    @torch.no_grad()
    def computed(number: int) -> Tensor:
        start = number * IMAGES_A_PIECE
        rows = list(range(start, min(start + IMAGES_A_PIECE, len(cache))))
        step = Step(number, 1, 1, len(rows), settings.loop.seed)
        stored = cache.take(rows, device)
        features = []
        for view in range(view_count):
            if view == 0:
                images = cache.resized(rows, size)
            else:
                view_set = ViewSet(range(view, view + 1), size, large_views.area, solarises=False)
                images = batches.augmented(stored, step, view_set)
            with fit.hardware.autocast(manifest.precision), fast_token_layers():
                features.append(in_parts(features_of, send(images, device), at_once))
        return torch.stack(features).bfloat16().cpu()

    has_advanced = False
    ranks = fit.hardware.ranks
    piece_count = math.ceil(len(cache) / IMAGES_A_PIECE)
    numbers = range(ranks.rank, piece_count, ranks.count)
    with reusing_memory(device):
        for number in track(numbers, f"Views through the {name}", len(numbers)):
            file = fit.run.views_folder / f"{name} {number}.safetensors"
            piece = read_cached(file)
            if piece is None:
                if has_advanced and time.monotonic() >= fit.deadline:
                    raise Stopped("out of time")
                piece = {"views": computed(number)}
                has_advanced = True
                write_whole(file, safetensors.torch.save(piece))
            yield piece["views"]
