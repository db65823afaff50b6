"""The defaults of a run that adapts a pretrained backbone."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from homelearn.augment.options import AugmentOptions
from homelearn.config.option import options_of
from homelearn.data.survey import Survey
from homelearn.errors import HomelearnError
from homelearn.methods.options import DEFAULTS, HOMEOptions, PrototypeOptions
from homelearn.models.options import AdapterOptions, EncoderOptions
from homelearn.settings.choices import Choices
from homelearn.settings.sections import OPTIONS, Settings
from homelearn.training.hardware import Hardware
from homelearn.training.options import OPTIMISERS, LoopOptions


class Allowance(NamedTuple):
    """For the cached views."""

    flops: float
    views: int
    """Few images get more views each, until there are about this many in all."""


ALLOWANCES = {
    "cpu": Allowance(8.4e13, 5400),
    "mps": Allowance(3e14, 12_000),
    "cuda": Allowance(2e15, 60_000),
}
# 1,200 images 3 times. On validation images, more gained little for the longer wait.
FLOAT32_CPU_ALLOWANCE = Allowance(1.6e13, 1000)
# Photographs take more pixels, and seldom wait for a small encoder too.
FLOAT32_PHOTOGRAPHS_FACTOR = 2
# A backbone that learns takes its steps on the same images, and needs more.
FLOAT32_LEARNING_FACTOR = 2.6
MOST_CACHED_IMAGES = 30_000
FEWEST_IMAGES = 500
FEWEST_VIEWS = 3
THUMBNAIL_SIDE = 64
MOST_VIEWS = 12
STEPS = 400
BATCH_SIZE = 256
LEARNING_RATE = 2e-3
HOME_WEIGHTS = {2: 2.0, 3: 0.6}
HIGHER_WEIGHT = 0.2
# Patches a side of a plain transformer: the usual number, and that for photographs.
PATCHES = {"cpu": (10, 12), "mps": (10, 16), "cuda": (12, 16)}
# What an image shows is mostly in its middle. This is that window's sigma, as a share of the side.
MIDDLE = 0.17
MOST_BANDS = 16
# Of a run from scratch. bfloat16 leaves more of the wait for it, as the backbone takes less.
PIXEL_ENCODER_BUDGET = {"float32": 0.5, "bfloat16": 0.85, "float16": 0.85}


def wants_pretrained(choices: Choices) -> bool | None:
    """What the options imply, or None if they leave it open."""
    options = choices.over(EncoderOptions())
    asks = [name for name in options_of(AdapterOptions) if name in choices]
    if "adapt" in choices and not options.whole_backbone_learns:
        asks.append("adapt")
    if not options.pretrained and asks:
        raise HomelearnError(f"{OPTIONS[asks[0]].flag} needs a pretrained encoder here.")
    if "pretrained" in choices or asks or "adapt" in choices:
        return options.pretrained
    if choices.run.recipe or options.whiten or "encoder" in choices or "crop_size" in choices:
        return False
    return None


def patches_a_side(survey: Survey, hardware: Hardware) -> int:
    usual, of_photographs = PATCHES[hardware.device.type]
    return of_photographs if survey.are_photographs else usual


def fit_adapter(
    choices: Choices,
    settings: Settings,
    survey: Survey,
    hardware: Hardware,
    blocks: int,
    flops: int,
) -> Settings:
    """`settings` with the adapter's options, for a backbone of so many `blocks` and `flops`."""
    allowance = _allowance(choices, settings.encoder, hardware, survey)
    passes = int(allowance.flops / max(flops, 1))
    most = max(FEWEST_IMAGES, min(MOST_CACHED_IMAGES, passes // FEWEST_VIEWS))
    loop = choices.over(replace(settings.loop, max_images=most))
    images = min(survey.images, loop.max_images or survey.images)
    wanted = max(AdapterOptions.cached_views, allowance.views // images)
    cached_views = max(FEWEST_VIEWS, min(wanted, MOST_VIEWS, passes // images))
    fitted = AdapterOptions(cached_views=cached_views)
    quarters: tuple[int, ...] = (1, 2, 3, 4)
    if survey.are_photographs and survey.side <= THUMBNAIL_SIDE:
        # The backbone suits these as it is, and its early blocks would see only their enlarging.
        fitted = replace(fitted, ridge=1.0)
        quarters = (3, 4)
    spread = {math.ceil(blocks * quarter / 4) for quarter in quarters} - {0}
    options = choices.over(replace(fitted, blocks=tuple(spread)))
    if max(options.blocks, default=0) > blocks:
        raise HomelearnError(f"--blocks cannot exceed the backbone's {blocks}.")
    options = replace(options, blocks=tuple(sorted(set(options.blocks))))
    return replace(settings, adapter=options, loop=loop)


def pixel_encoder_choices(settings: Settings, given: Mapping[str, Any]) -> Choices:
    """The small encoder has its own defaults, but for what the user said of the views."""
    shared = {*options_of(AugmentOptions), "seed", "precision", "tile", "axes"} - {"crop_size"}
    flags = {name: value for name, value in given.items() if name in shared}
    flags["encoder"] = "small"
    flags["max_images"] = settings.loop.max_images
    flags["budget"] = PIXEL_ENCODER_BUDGET[settings.loop.precision] * settings.loop.budget
    return Choices(flags)


def _allowance(
    choices: Choices, encoder: EncoderOptions, hardware: Hardware, survey: Survey
) -> Allowance:
    loop = choices.over(LoopOptions())
    device = hardware.device.type
    flops, views = ALLOWANCES[device]
    if device == "cpu" and hardware.precision(loop.precision) != "bfloat16":
        flops, views = FLOAT32_CPU_ALLOWANCE
        if survey.are_photographs:
            flops *= FLOAT32_PHOTOGRAPHS_FACTOR
        if not encoder.adapter_learns_alone:
            flops *= FLOAT32_LEARNING_FACTOR
    return Allowance(flops * loop.budget, round(views * loop.budget))


def fit_adapter_training(choices: Choices, settings: Settings, images: int) -> Settings:
    """`settings` with the loop, optimiser and method that train the MLP on cached features."""
    fitted = replace(settings.loop, batch_size=min(BATCH_SIZE, max(2, images // 2)))
    batch_size = min(images, choices.over(fitted).batch_size)
    epochs = math.ceil(STEPS / (images // batch_size))
    loop = choices.over(replace(fitted, epochs=epochs))
    loop = replace(loop, batch_size=batch_size, precision=settings.loop.precision)

    optimiser = replace(OPTIMISERS["adamw"], learning_rate=LEARNING_RATE)
    chosen = choices.over(optimiser).optimiser
    if chosen != optimiser.optimiser:
        optimiser = OPTIMISERS[chosen]
    optimiser = choices.over(optimiser)

    # The loss acts on the MLP's own output, which is what users keep.
    method = choices.over(DEFAULTS[choices.run.method])
    method = replace(method, head=(), views=settings.method.views)
    if isinstance(method, PrototypeOptions):
        method = replace(method, small_views=0)
    if isinstance(method, HOMEOptions) and method.orders != "all":
        weights = [HOME_WEIGHTS.get(order, HIGHER_WEIGHT) for order in method.orders]
        method = replace(method, weight=tuple(weights))
    return replace(settings, loop=loop, optimiser=optimiser, method=choices.over(method))
