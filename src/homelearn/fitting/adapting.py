"""Fitting the adapter's closed-form part, and caching what its MLP then trains on."""

from dataclasses import replace

import safetensors.torch
import torch
from torch import Tensor

from homelearn.core.files import write_whole
from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.data.cache import PixelCache
from homelearn.fitting.cached_views import read_cached, view_features
from homelearn.fitting.fit import Fit
from homelearn.fitting.joining import should_join, should_try
from homelearn.fitting.pixel_encoder import train_pixel_encoder, with_pixel_encoder
from homelearn.fitting.view_whitening import WhiteningFit, fit_whitening, usual_length
from homelearn.models.adapter import AdapterSpec
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
from homelearn.tasks.neighbours import nearest_neighbours


def prepare_adapter(fit: Fit) -> None:
    """Afterwards the run's encoder has an adapter. Whatever was done before is not repeated."""
    run = fit.run
    device = str(fit.hardware.device)
    encoder = run.encoder(device)
    options = run.settings.adapter
    assert options
    if encoder.adapter and read_cached(run.adapter_inputs_file):
        return
    log.info(f"Passing {options.cached_views} views of each image through the backbone.")
    backbone_views = view_features(fit, "backbone", encoder.pooled)
    if encoder.adapter is None:
        _add_adapter(fit, encoder, backbone_views)
        encoder = run.encoder(device)
    parts = [backbone_views]
    if encoder.pixel_encoder:
        parts.append(view_features(fit, "pixel encoder", encoder.pixel_features))

    assert encoder.adapter
    adapter = encoder.adapter.cpu()

    units, shortenings = zip(
        *(adapter.whiten([part.float() for part in view]) for view in zip(*parts, strict=True)),
        strict=True,
    )
    features = torch.stack(units)
    # Among few images, the tenth nearest would often be of another kind.
    count = max(1, min(options.neighbours, features.shape[1] // 25))
    inputs = {
        "features": features,
        "shortening": shortenings[0],
        "neighbours": nearest_neighbours(features.mean(0), count),
    }
    write_whole(run.adapter_inputs_file, safetensors.torch.save(inputs))


@torch.no_grad()
def cached_embeddings(run: Run, encoder: Encoder, rows: list[int]) -> Tensor | None:
    """Of those rows of the pixel cache, if they have passed through the backbone already."""
    inputs = read_cached(run.adapter_inputs_file) or {}
    if not (encoder.adapter and "shortening" in inputs):
        return None
    units = inputs["features"][0, rows].to(encoder.adapter.rotation.device)
    return encoder.adapter.combine(units).cpu() * inputs["shortening"][rows]


def _add_adapter(fit: Fit, encoder: Encoder, backbone_views: Tensor) -> None:
    """Whiten the backbone's features, and a small encoder's if it should join them."""
    manifest = fit.run.manifest()
    seed = manifest.settings.loop.seed
    options = manifest.settings.adapter
    assert options
    with seeded_torch(seed, "whitening"):
        backbone_fit = fit_whitening(backbone_views, options.components, options.ridge)
    backbone_features = backbone_fit.whitening(backbone_views[0].float())
    fits = [backbone_fit]

    is_auto = options.pixel_encoder == "auto"
    uses_pixel_encoder = options.pixel_encoder == "always"
    choice = f"The features are as --pixel-encoder {options.pixel_encoder} asks."
    if is_auto:
        uses_pixel_encoder, choice = should_try(backbone_features, PixelCache(fit.run.cache_folder))
    if uses_pixel_encoder:
        log.info(f"{choice} Training a small encoder from scratch.")
        joined = with_pixel_encoder(encoder, train_pixel_encoder(fit), manifest.layout.size)
        joined.to(fit.hardware.device).eval()
        small_views = view_features(fit, "pixel encoder", joined.pixel_features)
        with seeded_torch(seed, "whitening"):
            small_fit = fit_whitening(small_views, options.components // 3, options.ridge)
        if is_auto:
            small_features = small_fit.whitening(small_views[0].float())
            uses_pixel_encoder, choice = should_join(backbone_features, small_features)
        if uses_pixel_encoder:
            fits.append(small_fit)
            encoder = joined
    log.info(choice)
    _write_adapter(fit.run, encoder, fits, usual_length(backbone_features), choice)


def _write_adapter(
    run: Run, encoder: Encoder, fits: list[WhiteningFit], length: float, choice: str
) -> None:
    manifest = run.manifest()
    settings = manifest.settings
    assert settings.adapter
    layers = settings.adapter.adapter_layers
    if settings.encoder.adapter_learns_alone and not settings.loop.epochs:
        layers = ()
    matrices = [part.whitening.matrix for part in fits]
    widths = tuple((matrix.shape[0], matrix.shape[1]) for matrix in matrices)
    adapter = AdapterSpec(parts=widths, layers=layers, usual_length=length)
    flops = encoder.spec.flops + sum(2 * matrix.numel() for matrix in matrices)
    spec = replace(encoder.spec, adapter=adapter, width=adapter.width, flops=flops)

    with seeded_torch(settings.loop.seed, "adapter weights"):
        adapted = Encoder(spec, encoder.backbone)
    weights = adapted.weights() | encoder.weights()
    weights["adapter.scale"] = fits[0].scale
    for index, part in enumerate(fits):
        weights |= part.whitening.state_dict(prefix=f"adapter.whitenings.{index}.")
    # Until the weights follow, the run opens as it did.
    run.write_manifest(replace(manifest, adapted=spec, choice=choice))
    run.write_weights(weights, run.saved_step())
