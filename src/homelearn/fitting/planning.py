"""From the user's choices and a look at the data, to everything that a new run fixes."""

import math
from dataclasses import replace

from torch import nn

from homelearn.core.files import write_whole
from homelearn.core.method import Method
from homelearn.core.seeds import generator, seeded_torch
from homelearn.core.text import printable
from homelearn.data.cache import Layout, PixelCache, cached_pixels
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.sources.source import Source
from homelearn.data.survey import Survey, survey
from homelearn.errors import HomelearnError
from homelearn.methods.catalogue import METHODS
from homelearn.models.backbones import choose_backbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.models.whitening import fit_first_layer
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices, config_text
from homelearn.settings.defaults import fit_encoder, fit_schedule, fit_settings
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware

# Crops are enlarged from the stored image, which is kept this much larger than the encoder's input.
STORED_MARGIN = 1.25
WHITENING_IMAGES = 1024


def start_run(run: Run, source: Source, choices: Choices, hardware: Hardware) -> Manifest:
    """Settle the run, decode its images, and write its folder up to step 0."""
    stamp = source.stamp()
    seen = survey(source, source.indices("train"))
    if init := choices.given.get("init"):
        settings, encoder = _inherited(Run(init, run.network), choices, seen)
    else:
        settings, encoder = _new(run.network, choices, seen, hardware)
    width, flops = encoder.measure()
    # A method refuses unfit options now, before the long wait for decoding.
    new_method(encoder, width, settings)

    stored_size = min(max(seen.side, 2), math.ceil(STORED_MARGIN * encoder.preprocessing.size))
    layout = Layout(stored_size, as_bytes=seen.is_8_bit)
    cache = cached_pixels(run.cache_folder, source, encoder.preprocessing, layout)
    if len(cache) < 2:
        raise HomelearnError(f"Training needs 2 images or more, and {source.description} has 1.")
    if settings.encoder.whiten and not init:
        _whiten(encoder, cache, settings.loop.seed)
    manifest = Manifest(
        settings=fit_schedule(choices, settings, len(cache), flops, hardware),
        given=choices.given,
        encoder=replace(encoder.spec, width=width, flops=flops),
        layout=layout,
        data=printable(source.description),
        digest=cache.digest,
        stamp=stamp,
        images=len(cache),
        skipped={printable(source.names[index]): reason for index, reason in cache.skipped},
    )
    run.write_manifest(manifest)
    write_whole(run.config_file, config_text(manifest.given, manifest.settings))
    run.write_weights(encoder.weights(), step=0, initial=True)
    run.write_weights(encoder.weights(), step=0)
    return manifest


def new_method(encoder: nn.Module, width: int, settings: Settings) -> Method:
    with seeded_torch(settings.loop.seed, "head weights"):
        return METHODS[settings.run.method](encoder, width, settings.method)


def inherit_heads(method: Method, settings: Settings) -> None:
    """Go on with the --init run's projector and other parts, if they are the same ones."""
    parent = Run(settings.encoder.init)
    if parent.settings.run.method == settings.run.method and parent.checkpoint_file.exists():
        theirs, ours = parent.checkpoint()["method"], method.state_dict()
        if {k: v.shape for k, v in theirs.items()} == {k: v.shape for k, v in ours.items()}:
            method.load_state_dict(theirs)


def _new(
    network: nn.Module | None, choices: Choices, seen: Survey, hardware: Hardware
) -> tuple[Settings, Encoder]:
    options = fit_encoder(choices, seen, hardware.device.type)
    backbone = choose_backbone(options)
    settings = fit_settings(choices, seen, options, backbone.fixed_size)
    channels, mean, std = seen.channels, seen.mean, seen.std
    if (published := backbone.statistics()) and channels in (1, 3):
        own = mean * (3 // channels), std * (3 // channels)
        channels, (mean, std) = 3, published if seen.is_8_bit else own
    spec = EncoderSpec(
        Preprocessing(options.image_size, channels, seen.ranges, mean, std, options.normalise_each),
        backbone.fitted(channels, options, settings.augment.crop_size),
        options.whiten,
        options.frozen_statistics,
    )
    if network is None:
        with seeded_torch(settings.loop.seed, "encoder weights"):
            network = spec.backbone.build(published=options.pretrained)
    return settings, Encoder(spec, network)


def _inherited(parent: Run, choices: Choices, seen: Survey) -> tuple[Settings, Encoder]:
    if not parent.is_finished:
        raise HomelearnError(f"--init needs a finished run. Continue {parent} first.")
    theirs, spec = parent.settings.encoder, parent.manifest().encoder
    options = choices.over(theirs)
    for name in ["encoder", "pretrained", "whiten", *["image_size"] * spec.backbone.fixed_size]:
        if (before := getattr(theirs, name)) != (now := getattr(options, name)):
            raise HomelearnError(f"The --init run has {name} = {before!r}, not {now!r}.")
    channels = spec.preprocessing.channels
    if channels != seen.channels and {channels, seen.channels} != {1, 3}:
        raise HomelearnError(f"The --init run takes {channels} bands, not {seen.channels}.")
    settings = fit_settings(choices, seen, options, spec.backbone.fixed_size)
    preprocessing = replace(
        spec.preprocessing,
        size=options.image_size,
        ranges=seen.ranges,
        normalise_each=options.normalise_each,
    )
    spec = replace(spec, preprocessing=preprocessing, frozen_statistics=options.frozen_statistics)
    return settings, Encoder(spec, parent.encoder().backbone)


def _whiten(encoder: Encoder, cache: PixelCache, seed: int) -> None:
    rows = generator(seed, "whitening").permutation(len(cache))[:WHITENING_IMAGES].tolist()
    size = encoder.preprocessing.size
    batches = (cache.resized(rows[at : at + 16], size) for at in range(0, len(rows), 16))
    with seeded_torch(seed, "whitening mixtures"):
        fit_first_layer(encoder.backbone, map(encoder.preprocessing.normalise, batches))
