"""Fitting the adapter's closed-form part, and caching what its MLP then trains on."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import safetensors.torch
import torch
from torch import Tensor

from homelearn.augment.geometry import resampling_matrices
from homelearn.core.files import write_whole
from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.data.cache import PixelCache
from homelearn.fitting.cached_views import Stopped, cached_pieces, read_cached, view_features
from homelearn.fitting.joining import should_join, should_try
from homelearn.fitting.view_whitening import fit_whitening, usual_length
from homelearn.models.adapter import AdapterSpec
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
from homelearn.tasks.neighbours import nearest_neighbours
from homelearn.training.hardware import Hardware

PixelTraining = Callable[[], Encoder]


def cache_share(run: Run, hardware: Hardware, deadline: float) -> bool:
    """Pass this process's share of the images through the backbone. False if time ran out."""
    if run.adapter_inputs_file.exists():
        return True
    pooled = run.encoder(str(hardware.device)).pooled
    try:
        deque(cached_pieces(run, "backbone", pooled, hardware, deadline), maxlen=0)
    except Stopped:
        return False
    return True


def prepare_adapter(run: Run, hardware: Hardware, deadline: float, train: PixelTraining) -> None:
    """Afterwards the run's encoder has an adapter. Whatever was done before is not repeated."""
    encoder = run.encoder(str(hardware.device))
    options = run.settings.adapter
    assert options
    if encoder.adapter and read_cached(run.adapter_inputs_file):
        return
    log.info(f"Passing {options.cached_views} views of each image through the backbone.")
    parts = [view_features(run, "backbone", encoder.pooled, hardware, deadline)]
    if encoder.adapter is None:
        encoder = _add_adapter(run, encoder, parts[0], hardware, deadline, train)
    if encoder.pixel_encoder:
        parts += [view_features(run, "pixel encoder", encoder.pixel_features, hardware, deadline)]

    assert encoder.adapter
    whiten = encoder.adapter.cpu().whiten
    views = zip(*parts, strict=True)
    features = torch.stack([whiten([part.float() for part in view])[0] for view in views])
    # Among few images, the tenth nearest would often be of another kind.
    count = max(1, min(options.neighbours, features.shape[1] // 25))
    inputs = {"features": features, "neighbours": nearest_neighbours(features.mean(0), count)}
    write_whole(run.adapter_inputs_file, safetensors.torch.save(inputs))


def _add_adapter(
    run: Run,
    bare: Encoder,
    pooled: Tensor,
    hardware: Hardware,
    deadline: float,
    train: PixelTraining,
) -> Encoder:
    manifest = run.manifest()
    settings = manifest.settings
    options = manifest.settings.adapter
    assert options
    with seeded_torch(settings.loop.seed, "whitening"):
        fits = [fit_whitening(pooled, options.components, options.ridge)]
    of_backbone = fits[0].whitening(pooled[0].float())
    encoder = bare
    is_auto = options.pixel_encoder == "auto"
    is_tried = options.pixel_encoder == "always"
    choice = f"The features are as --pixel-encoder {options.pixel_encoder} asks."
    if is_auto:
        is_tried, choice = should_try(of_backbone, PixelCache(run.cache_folder))
    if is_tried:
        log.info(f"{choice} Training a small encoder from scratch.")
        joined = _joined(bare, train(), manifest.layout.size).to(hardware.device).eval()
        views = view_features(run, "pixel encoder", joined.pixel_features, hardware, deadline)
        with seeded_torch(settings.loop.seed, "whitening"):
            fit = fit_whitening(views, options.components // 3, options.ridge)
        joins, choice = (
            should_join(of_backbone, fit.whitening(views[0].float())) if is_auto else (True, choice)
        )
        if joins:
            fits = [*fits, fit]
            encoder = joined
    log.info(choice)

    learns = settings.loop.epochs or not settings.encoder.adapter_learns_alone
    matrices = [fit.whitening.matrix for fit in fits]
    adapter = AdapterSpec(
        tuple((len(matrix), matrix.shape[1]) for matrix in matrices),
        options.adapter_layers if learns else (),
        usual_length(of_backbone),
    )
    flops = encoder.spec.flops + sum(2 * matrix.numel() for matrix in matrices)
    spec = replace(encoder.spec, adapter=adapter, width=adapter.width, flops=flops)
    with seeded_torch(settings.loop.seed, "adapter weights"):
        adapted = Encoder(spec, encoder.backbone)
    weights = adapted.weights() | encoder.weights()
    weights["adapter.scale"] = fits[0].scale
    for index, fit in enumerate(fits):
        weights |= fit.whitening.state_dict(prefix=f"adapter.whitenings.{index}.")
    # Until the weights follow, the run opens as it did.
    run.write_manifest(replace(manifest, adapted=spec, choice=choice))
    run.write_weights(weights, run.saved_step())
    return run.encoder(str(hardware.device))


def _joined(bare: Encoder, small: Encoder, stored_size: int) -> Encoder:
    with seeded_torch(0, "unused weights"):
        joined = Encoder(replace(bare.spec, pixel_encoder=small.spec), bare.backbone)
    size = bare.preprocessing.size

    def resampling(source: int, target: int) -> Tensor:
        return resampling_matrices(torch.zeros(1), torch.ones(1), source, target)[0]

    # Small images were enlarged for the backbone. Undoing that gives back their sharp pixels.
    own_size = min(stored_size, size)
    resizing = (
        resampling(own_size, small.preprocessing.size) @ resampling(own_size, size).pinverse()
    )
    added = {f"pixel_encoder.{name}": value for name, value in small.state_dict().items()}
    joined.load_weights(bare.weights() | added | {"resizing": resizing})
    return joined
