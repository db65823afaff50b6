"""What a new run starts from: random weights, or a pretrained backbone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec
from torch import Tensor, nn

from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.survey import Survey
from homelearn.models.backbones import SMALL_IMAGE, TimmBackbone, choose_backbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.models.hub import HubUnreachable, default_weights
from homelearn.models.options import EncoderOptions
from homelearn.models.timm_networks import block_count, patch_size
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_encoder, fit_settings
from homelearn.settings.pretrained import MOST_BANDS, PATCHES, fit_adapter, wants_pretrained
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware


@dataclass(frozen=True)
class Start:
    settings: Settings
    spec: EncoderSpec
    network: nn.Module
    published: tuple[EncoderSpec, Mapping[str, Tensor]] | None = None
    adapted: EncoderSpec | None = None
    adapter_weights: Mapping[str, Tensor] = field(default_factory=dict)
    choice: str = ""


def new_start(
    network: nn.Module | None, choices: Choices, seen: Survey, hardware: Hardware
) -> Start:
    is_pretrained = wants_pretrained(choices)
    choice = ""
    if is_pretrained is None and (obstacle := _obstacle(seen)):
        log.warning(choice := f"{obstacle} The encoder learns from scratch instead.")
    is_pretrained = not choice if is_pretrained is None else is_pretrained
    options = fit_encoder(choices, seen, hardware.device.type, is_pretrained)
    patch = _patch_size(options)

    def in_whole_patches(size: int) -> EncoderOptions:
        """A transformer would never see what is left over after its last whole patch."""
        return replace(options, image_size=-(-size // (patch or 1)) * (patch or 1))

    options = own = in_whole_patches(options.image_size)
    if not is_pretrained:
        return replace(_built(network, choices, seen, options), choice=choice)
    if patch and not options.learns_nothing and "image_size" not in choices:
        own = in_whole_patches(patch * PATCHES[hardware.device.type][seen.are_photographs])
    start = _built(None, choices, seen, options)
    published = start.spec, start.network.state_dict()
    if not options.learns_nothing:
        start = _built(None, choices, seen, own, in_band_groups=True)
        start = with_adapter_options(start, choices, seen, hardware)
    return replace(start, published=published)


def with_adapter_options(start: Start, choices: Choices, seen: Survey, hardware: Hardware) -> Start:
    blocks = block_count(start.network)
    spec = start.spec
    settings = fit_adapter(choices, start.settings, seen, hardware, blocks, spec.flops)
    assert settings.adapter
    backbone = msgspec.structs.replace(spec.backbone, blocks=settings.adapter.blocks)
    return replace(start, settings=settings, spec=replace(spec, backbone=backbone))


def completed(spec: EncoderSpec, network: nn.Module, options: EncoderOptions) -> EncoderSpec:
    """With its width and FLOPs, and with what `options` freeze."""
    width, flops = Encoder(spec, network).measure()
    return replace(
        spec,
        width=width,
        flops=flops,
        whitened=options.whiten,
        frozen_statistics=options.frozen_statistics,
        frozen_early_blocks=options.only_last_blocks_learn,
    )


def _patch_size(options: EncoderOptions) -> int:
    """Of a plain transformer that keeps its own patches, or else 0."""
    backbone = choose_backbone(options)
    has_own = options.pretrained or options.image_size > SMALL_IMAGE
    if not (has_own and isinstance(backbone, TimmBackbone)):
        return 0
    with seeded_torch(0, "unused weights"):
        return patch_size(backbone.build())


def _obstacle(seen: Survey) -> str:
    """Why the default backbone cannot be used, if it cannot."""
    if seen.channels > MOST_BANDS:
        return f"{seen.channels} bands are too many for a backbone that was trained on RGB."
    try:
        default_weights()
    except HubUnreachable as error:
        return str(error)
    return ""


def _built(
    network: nn.Module | None,
    choices: Choices,
    seen: Survey,
    options: EncoderOptions,
    in_band_groups: bool = False,
) -> Start:
    backbone = choose_backbone(options)
    settings = fit_settings(choices, seen, options, backbone.fixed_size)
    channels = seen.channels
    mean = seen.mean
    std = seen.std
    if (published := backbone.statistics()) and channels in (1, 3):
        own = mean * (3 // channels), std * (3 // channels)
        channels = 3
        mean, std = published if seen.spans_black_to_white else own
    backbone = backbone.fitted(
        3 if in_band_groups else channels, options, settings.augment.crop_size
    )
    if in_band_groups:
        backbone = msgspec.structs.replace(backbone, band_groups=-(-channels // 3))
    if network is None:
        with seeded_torch(settings.loop.seed, "encoder weights"):
            network = backbone.build(published=options.pretrained)
    size = options.image_size
    each = options.normalise_each
    reading = seen.alpha, choices.data.axes, choices.data.tile
    preprocessing = Preprocessing(size, channels, seen.ranges, mean, std, each, *reading)
    spec = EncoderSpec(preprocessing, backbone)
    return Start(settings, completed(spec, network, options), network)
