"""What a student learns from: its teacher's embeddings, but for those of some held-out images."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.files import write_whole
from homelearn.core.messages import log
from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache
from homelearn.data.images.raster import Pixels
from homelearn.data.reading import Skipped
from homelearn.embeddings.computing import embed_all, storing_embedder
from homelearn.errors import HomelearnError
from homelearn.fitting.cached_views import Stopped, read_cached
from homelearn.fitting.fit import Fit
from homelearn.runs.folder import Run
from homelearn.tasks.copies import find_copies, merged_groups
from homelearn.tasks.likeness import FEWEST_COMPARED
from homelearn.tasks.unit_rows import Indices

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 200
_FILE = "teacher.safetensors"


@dataclass(frozen=True)
class Lessons:
    """Each has an entry for each row of the pixel cache."""

    targets: Tensor
    groups: Tensor
    """Of copies, and of images that the data groups."""
    is_held_out: Tensor

    @classmethod
    def read(cls, run: Run) -> Self | None:
        tensors = read_cached(run.views_folder / _FILE)
        return cls(**tensors) if tensors else None

    def write(self, run: Run) -> None:
        write_whole(run.views_folder / _FILE, safetensors.torch.save(vars(self)))


def prepare_lessons(fit: Fit) -> None:
    """The teacher's store keeps its rows, so nothing that it has embedded is embedded again."""
    if Lessons.read(fit.run):
        return
    manifest = fit.run.manifest()
    teacher = fit.teacher
    assert teacher
    encoder = teacher.stored_encoder(str(fit.hardware.device))
    if encoder.digest != manifest.teacher_digest:
        raise HomelearnError(f"{teacher} is no longer the teacher that {fit.run} began with.")
    embedder = storing_embedder(encoder, teacher.store_folder, "trained")
    cache = PixelCache(fit.run.cache_folder)
    source = fit.source()
    indices = cache.kept.tolist()
    log.info(f"The teacher embeds {len(indices)} images.")
    has_advanced = False

    def infer(images: Pixels) -> Pixels:
        nonlocal has_advanced
        if has_advanced and time.monotonic() >= fit.deadline:
            raise Stopped("out of time")
        has_advanced = True
        return embedder.infer(images)

    embedded = embed_all(replace(embedder, infer=infer), source, indices, Skipped(tolerated=0))
    targets = torch.from_numpy(embedded.embeddings)
    if not targets.isfinite().all():
        raise HomelearnError(f"The encoder of {teacher} gives values that are not finite.")
    copies = find_copies(targets, cache.fingerprints(list(range(len(cache)))))
    named = [source.groups[index] if source.groups else None for index in indices]
    groups = merged_groups(copies, named)
    Lessons(targets, torch.from_numpy(groups), torch.from_numpy(_held_out(groups))).write(fit.run)


def _held_out(groups: Indices) -> NDArray[np.bool_]:
    """Whole groups: the smallest, if all are large. There are none if that has over a quarter."""
    names, sizes = np.unique(groups, return_counts=True)
    wanted = min(MOST_HELD_OUT, max(FEWEST_COMPARED, round(HELD_OUT_SHARE * len(groups))))
    most = min(max(wanted, int(sizes.min())), len(groups) // 4)
    order = generator(0, "held out").permutation(np.flatnonzero(sizes <= most))
    return np.isin(groups, names[order[sizes[order].cumsum() <= most]])
