"""What a new run starts from: random weights, or a pretrained backbone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec
from torch import Tensor, nn

from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.survey import Survey
from homelearn.models.backbones import SMALL_IMAGE, Backbone, TimmBackbone, choose_backbone
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.models.hub import HubUnreachable, default_weights
from homelearn.models.options import EncoderOptions
from homelearn.models.timm_networks import block_count, patch_size, skeleton
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_encoder, fit_settings
from homelearn.settings.pretrained import (
    MIDDLE,
    MOST_BANDS,
    fit_adapter,
    patches_a_side,
    wants_pretrained,
)
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware


@dataclass(frozen=True, kw_only=True)
class Start:
    settings: Settings
    spec: EncoderSpec
    network: nn.Module
    published: tuple[EncoderSpec, Mapping[str, Tensor]] | None = None
    adapted: EncoderSpec | None = None
    adapter_weights: Mapping[str, Tensor] = field(default_factory=dict)
    teacher_digest: str = ""
    choice: str = ""


def new_start(
    network: nn.Module | None, choices: Choices, survey: Survey, hardware: Hardware
) -> Start:
    is_pretrained = wants_pretrained(choices)
    choice = ""
    if is_pretrained is None:
        obstacle = _obstacle(survey)
        is_pretrained = not obstacle
        if obstacle:
            choice = f"{obstacle} The encoder learns from scratch instead."
            log.warning(choice)
    options = fit_encoder(choices, survey, hardware.device.type, is_pretrained)
    patch = _patch_size(options)
    if patch:
        # A transformer would never see what is left over after its last whole patch.
        options = replace(options, image_size=patch * math.ceil(options.image_size / patch))
    if not is_pretrained:
        return replace(built(network, choices, survey, options), choice=choice)

    start = built(None, choices, survey, options)
    published = start.spec, start.network.state_dict()
    if not options.learns_nothing:
        if patch and "image_size" not in choices:
            options = replace(options, image_size=patch * patches_a_side(survey, hardware))
        start = built(None, choices, survey, options, in_band_groups=True)
        start = with_adapter_options(start, choices, survey, hardware)
    return replace(start, published=published)


def with_adapter_options(
    start: Start, choices: Choices, survey: Survey, hardware: Hardware
) -> Start:
    blocks = block_count(start.network)
    spec = start.spec
    settings = fit_adapter(choices, start.settings, survey, hardware, blocks, spec.flops)
    assert settings.adapter
    blocks_pooled = settings.adapter.blocks
    backbone = msgspec.structs.replace(spec.backbone, blocks=blocks_pooled, middle=MIDDLE)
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
    keeps_patches = options.pretrained or options.image_size > SMALL_IMAGE
    if not (keeps_patches and isinstance(backbone, TimmBackbone)):
        return 0
    return patch_size(skeleton(backbone.name, backbone.arguments))


def _obstacle(survey: Survey) -> str:
    """Why the default backbone cannot be used, if it cannot."""
    if survey.channels > MOST_BANDS:
        return f"{survey.channels} bands are too many for a backbone that was trained on RGB."
    try:
        default_weights()
    except HubUnreachable as error:
        return str(error)
    return ""


def built(
    network: nn.Module | None,
    choices: Choices,
    survey: Survey,
    options: EncoderOptions,
    in_band_groups: bool = False,
) -> Start:
    backbone = choose_backbone(options)
    settings = fit_settings(choices, survey, options, backbone.fixed_size)
    preprocessing = _preprocessing(backbone, choices, survey, options)
    crop_size = settings.augment.crop_size
    if in_band_groups:
        band_groups = math.ceil(preprocessing.channels / 3)
        backbone = backbone.fitted(3, options, crop_size)
        backbone = msgspec.structs.replace(backbone, band_groups=band_groups)
    else:
        backbone = backbone.fitted(preprocessing.channels, options, crop_size)
    if network is None:
        with seeded_torch(settings.loop.seed, "encoder weights"):
            network = backbone.build(published=options.pretrained)
    spec = completed(EncoderSpec(preprocessing, backbone), network, options)
    return Start(settings=settings, spec=spec, network=network)


def _preprocessing(
    backbone: Backbone, choices: Choices, survey: Survey, options: EncoderOptions
) -> Preprocessing:
    channels = survey.channels
    mean = survey.mean
    std = survey.std
    published_statistics = backbone.statistics()
    if published_statistics and channels in (1, 3):
        if survey.spans_black_to_white:
            mean, std = published_statistics
        elif channels == 1:
            mean = mean * 3
            std = std * 3
        channels = 3
    return Preprocessing(
        size=options.image_size,
        channels=channels,
        ranges=survey.ranges,
        mean=mean,
        std=std,
        normalise_each=options.normalise_each,
        alpha=survey.alpha,
        axes=choices.data.axes,
        tile=choices.data.tile,
    )
