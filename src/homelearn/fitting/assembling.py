"""A prepared run's trainer and its batches: of pixels, or of an adapter's cached features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from homelearn.core.method import Method, Step, Views
from homelearn.core.seeds import seeded_torch
from homelearn.data.cache import PixelCache
from homelearn.fitting.sample import Sample
from homelearn.fitting.teaching import Lessons
from homelearn.methods.catalogue import METHODS
from homelearn.methods.distilling import Distilling
from homelearn.models.encoder import Encoder, evaluating
from homelearn.runs.folder import Run
from homelearn.settings.sections import Settings
from homelearn.training.batches import ImageBatches
from homelearn.training.feature_batches import FeatureBatches
from homelearn.training.hardware import Hardware
from homelearn.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Assembly:
    trainer: Trainer
    views: Callable[[Step], Views]
    encoder: Encoder
    """It is, or holds, what the trainer changes."""
    features_of: Callable[[Sample], Tensor]


def new_method(encoder: nn.Module, width: int, settings: Settings) -> Method:
    if settings.encoder.distil_from:
        return Distilling(encoder)
    with seeded_torch(settings.loop.seed, "head weights"):
        return METHODS[settings.run.method](encoder, width, settings.method)


def assemble(run: Run, hardware: Hardware) -> Assembly:
    """At step 0."""
    manifest = run.manifest()
    settings = manifest.settings
    spec = manifest.encoder
    if settings.encoder.adapter_learns_alone:
        return assemble_adapter(run, settings, hardware)
    encoder = run.encoder(for_training=True)
    cache = PixelCache(run.cache_folder)
    trainer = _trainer(run, encoder, spec.width, settings, hardware)
    # Scaling each image up would magnify the rounding of bfloat16.
    may_round = trainer.in_bfloat16 and not spec.preprocessing.normalise_each
    new_batches = partial(
        ImageBatches, cache, settings.augment, manifest.views(), hardware.device, may_round
    )
    views: Callable[[Step], Views]
    if encoder.student_head:
        lessons = Lessons.read(run)
        assert lessons
        is_taught = ~lessons.is_held_out
        encoder.student_head.start_at_mean_of(lessons.targets[is_taught])
        views = partial(new_batches(np.flatnonzero(is_taught)).views_with, lessons.targets)
    else:
        views = new_batches().views

    def features_of(sample: Sample) -> Tensor:
        return sample.features(encoder, cache)

    return Assembly(trainer=trainer, views=views, encoder=encoder, features_of=features_of)


def assemble_adapter(run: Run, settings: Settings, hardware: Hardware) -> Assembly:
    encoder = run.encoder()
    inputs = safetensors.torch.load_file(run.adapter_inputs_file)
    adapter = encoder.adapter
    features = inputs["features"].to(hardware.device)
    assert adapter
    assert adapter.mlp
    adapter.to(hardware.device)
    trainer = _trainer(run, adapter.mlp, adapter.spec.layers[-1], settings, hardware)

    def features_of(sample: Sample) -> Tensor:
        with evaluating(adapter):
            return adapter.combine(features[0, sample.rows]).detach().cpu()

    batches = FeatureBatches(features, inputs["neighbours"], settings.method.views)
    return Assembly(trainer=trainer, views=batches.views, encoder=encoder, features_of=features_of)


def _trainer(
    run: Run, learner: nn.Module, width: int, settings: Settings, hardware: Hardware
) -> Trainer:
    manifest = run.manifest()
    method = new_method(learner, width, settings)
    if settings.encoder.init and not run.checkpoint_file.exists():
        _inherit_heads(method, settings)
    loop = replace(settings.loop, precision=manifest.precision)
    return Trainer(method, loop, settings.optimiser, manifest.images, hardware)


def _inherit_heads(method: Method, settings: Settings) -> None:
    """Go on with the --init run's projector and other parts, if they are the same ones."""
    parent = Run(settings.encoder.init)
    if parent.settings.run.method != settings.run.method or not parent.checkpoint_file.exists():
        return
    inherited = parent.checkpoint()["method"]
    if _shapes(inherited) == _shapes(method.state_dict()):
        method.load_state_dict(inherited)


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: weight.shape for name, weight in weights.items()}
