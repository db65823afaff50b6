"""The small encoder that may join a backbone: training it from scratch, and attaching it."""

import shutil
from dataclasses import replace

import torch
from torch import Tensor

from homelearn.augment.geometry import resampling_matrices
from homelearn.core.seeds import seeded_torch
from homelearn.errors import HomelearnError
from homelearn.fitting.cached_views import Stopped
from homelearn.fitting.fit import Fit
from homelearn.fitting.preparing import prepare_run
from homelearn.fitting.steps import take_steps
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
from homelearn.settings.pretrained import pixel_encoder_choices


def train_pixel_encoder(fit: Fit) -> Encoder:
    """In a run of its own, inside the cache of views."""
    manifest = fit.run.manifest()
    inner_run = Run(fit.run.views_folder / "pixel-encoder")
    choices = pixel_encoder_choices(manifest.settings, manifest.given)
    try:
        prepare_run(inner_run, fit.source(), choices, fit.hardware)
    except (HomelearnError, FileNotFoundError):
        # It is part of a cache.
        shutil.rmtree(inner_run.path, ignore_errors=True)
        prepare_run(inner_run, fit.source(), choices, fit.hardware)
    runtime = replace(fit.runtime, tensorboard=False, compile=False)
    ending = take_steps(replace(fit, run=inner_run, runtime=runtime))
    if ending != "finished":
        raise Stopped(ending)
    return inner_run.encoder()


def with_pixel_encoder(bare: Encoder, small: Encoder, stored_size: int) -> Encoder:
    with seeded_torch(0, "unused weights"):
        joined = Encoder(replace(bare.spec, pixel_encoder=small.spec), bare.backbone)
    # Small images were enlarged for the backbone. Undoing that gives back their sharp pixels.
    sharp_size = min(stored_size, bare.preprocessing.size)
    enlarging = _resampling(sharp_size, bare.preprocessing.size)
    resizing = _resampling(sharp_size, small.preprocessing.size) @ enlarging.pinverse()
    added = small.state_dict(prefix="pixel_encoder.")
    joined.load_weights(bare.weights() | added | {"resizing": resizing})
    return joined


def _resampling(source_size: int, target_size: int) -> Tensor:
    return resampling_matrices(torch.zeros(1), torch.ones(1), source_size, target_size)[0]
