"""From the user's choices and a look at the data, to everything that a new run fixes."""

import copy
import math
from dataclasses import replace

from torch import nn

from homelearn.core.method import Method
from homelearn.core.seeds import generator, seeded_torch
from homelearn.data.cache import Layout, PixelCache, cached_pixels
from homelearn.data.preprocessing import Preprocessing
from homelearn.data.source import Source
from homelearn.data.survey import Survey, survey
from homelearn.errors import HomelearnError
from homelearn.methods.catalogue import METHODS
from homelearn.methods.loss_only import weights_in_use
from homelearn.networks import encoders
from homelearn.networks.encoders import OWN, SMALL, Architecture
from homelearn.networks.whitening import fit_first_layer, freeze_first_layer
from homelearn.option_values import Values
from homelearn.options import Settings
from homelearn.runs.defaults import fit_schedule, fit_to_images, foreign_options, with_recipe
from homelearn.runs.folder import FORMAT, Manifest, Run
from homelearn.runs.sample import images_at
from homelearn.terminal import printable
from homelearn.training.hardware import Hardware

# Crops are enlarged from the stored image, which is kept this much larger than the encoder's input.
STORED_MARGIN = 1.25
WHITENING_IMAGES = 1024
FIXED_BY_PARENT = ("encoder", "pretrained", "whiten")


def start_run(
    run: Run, source: Source, given: Values, own: nn.Module | None, hardware: Hardware
) -> Manifest:
    """Settle the run, decode its images, and write its folder up to step 0."""
    chosen = with_recipe(given)
    parent = _parent(chosen)
    if parent:
        inherited = (*FIXED_BY_PARENT, "image_size", "normalise_each")
        chosen = {name: getattr(parent.settings, name) for name in inherited} | chosen
    device = "cpu" if chosen.get("recipe") == "quick" else hardware.device.type
    stamp = source.stamp()
    seen = survey(source, source.indices("train"))
    values = fit_to_images(chosen, seen, device)
    preprocessing = _preprocessing(Settings(**values), seen, parent)
    architecture = parent.architecture if parent else _architecture(values, preprocessing.channels)
    if architecture.fixed_size:
        if "crop_size" in chosen and chosen["crop_size"] != preprocessing.size and own is None:
            raise HomelearnError(f"{values['encoder']} needs --crop-size equal to --image-size.")
        values |= {"crop_size": preprocessing.size, "max_crop": 1.0} | chosen

    settings = Settings(**values)
    network = new_network(architecture, settings, own, download=settings.pretrained and not parent)
    if parent:
        network.load_state_dict(Run(settings.init).weights())
    features, operations = encoders.measure(network, preprocessing.channels, preprocessing.size)
    # A method refuses unfit options now, before the long wait for decoding.
    new_method(network, features, settings)

    stored_size = min(max(seen.side, 2), math.ceil(STORED_MARGIN * preprocessing.size))
    layout = Layout(stored_size, as_bytes=seen.is_8_bit)
    cache = cached_pixels(run.cache_folder, source, preprocessing, layout)
    if len(cache) < 2:
        raise HomelearnError(f"Training needs 2 images or more, and {source.description} has 1.")
    if settings.whiten and not parent:
        _whiten(network, cache, preprocessing, settings.seed)
    precision = hardware.precision(settings.precision)
    values = fit_schedule(
        values, len(cache), operations, hardware.device.type, precision != "float32"
    )
    settings = replace(Settings(**values), precision=precision)
    if "weight" not in foreign_options(settings.method):
        # Written out, the default weights stay with the run whatever later releases choose.
        settings = replace(settings, weight=weights_in_use(settings, settings.batch_size))
    manifest = Manifest(
        FORMAT,
        settings,
        given,
        architecture,
        preprocessing,
        layout,
        features,
        operations,
        data=printable(source.description),
        digest=cache.digest,
        stamp=stamp,
        images=len(cache),
        skipped={printable(source.names[index]): reason for index, reason in cache.skipped},
    )
    run.write_manifest(manifest)
    run.write_config(manifest)
    run.write_weights(network.state_dict(), step=0, initial=True)
    run.write_weights(network.state_dict(), step=0)
    return manifest


def new_network(
    architecture: Architecture, settings: Settings, own: nn.Module | None, download: bool = False
) -> nn.Module:
    if architecture.name == OWN:
        if own is None:
            raise HomelearnError("This run trains your own module. Pass it as encoder= in Python.")
        return copy.deepcopy(own)
    with seeded_torch(settings.seed, "encoder weights"):
        return encoders.build_encoder(architecture, settings.encoder if download else None)


def new_method(network: nn.Module, features: int, settings: Settings) -> Method:
    if settings.frozen_statistics:
        encoders.freeze_statistics(network)
    if settings.whiten:
        freeze_first_layer(network)
    with seeded_torch(settings.seed, "head weights"):
        return METHODS[settings.method].build(network, features, settings)


def inherit_heads(method: Method, settings: Settings) -> None:
    """Go on with the --init run's projector and other parts, if they are the same ones."""
    parent = Run(settings.init)
    if parent.settings.method == settings.method and parent.checkpoint_file.exists():
        theirs, ours = parent.checkpoint()["method"], method.state_dict()
        if {k: v.shape for k, v in theirs.items()} == {k: v.shape for k, v in ours.items()}:
            method.load_state_dict(theirs)


def _whiten(network: nn.Module, cache: PixelCache, preprocessing: Preprocessing, seed: int) -> None:
    rows = generator(seed, "whitening").permutation(len(cache))[:WHITENING_IMAGES].tolist()
    batches = (
        images_at(cache, rows[at : at + 16], preprocessing.size) for at in range(0, len(rows), 16)
    )
    with seeded_torch(seed, "whitening mixtures"):
        fit_first_layer(network, map(preprocessing.normalise, batches))


def _parent(chosen: Values) -> Manifest | None:
    if not chosen.get("init"):
        return None
    parent = Run(chosen["init"]).manifest()
    if not parent.finished:
        raise HomelearnError(f"--init needs a finished run. Continue {chosen['init']} first.")
    fixed = [*FIXED_BY_PARENT, *(["image_size"] * parent.architecture.fixed_size)]
    for name in fixed:
        theirs = getattr(parent.settings, name)
        if chosen.get(name, theirs) != theirs:
            raise HomelearnError(f"The --init run has {name} = {theirs!r}, not {chosen[name]!r}.")
    return parent


def _preprocessing(settings: Settings, seen: Survey, parent: Manifest | None) -> Preprocessing:
    channels, mean, std = seen.channels, seen.mean, seen.std
    if parent:
        channels = parent.preprocessing.channels
        mean, std = parent.preprocessing.mean, parent.preprocessing.std
        if channels != seen.channels and {channels, seen.channels} != {1, 3}:
            raise HomelearnError(f"The --init run takes {channels} bands, not {seen.channels}.")
    elif settings.pretrained and channels in (1, 3):
        channels, mean, std = 3, mean * (3 // channels), std * (3 // channels)
        if seen.is_8_bit:
            config = encoders.published_config(settings.encoder)
            mean, std = tuple(config["mean"]), tuple(config["std"])
    return Preprocessing(
        settings.image_size, channels, seen.ranges, mean, std, settings.normalise_each
    )


def _architecture(values: Values, channels: int) -> Architecture:
    if values["encoder"] == OWN:
        return Architecture(OWN, fixed_size=True)
    if values["encoder"] == SMALL:
        return encoders.small_architecture(channels, values["crop_size"], values["whiten"])
    pretrained = values.get("pretrained", False)
    return encoders.timm_architecture(values["encoder"], channels, values["image_size"], pretrained)
