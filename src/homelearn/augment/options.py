"""The options of augmentation. Their defaults are the `photo` preset."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from homelearn.config.option import Area, Help, Section, Share, Side

_preset = partial(Help, fitted_to="the preset and the images")


class AugmentOptions(Section):
    """Augmentation (a probability of 0 turns a step off)"""

    augment: Annotated[
        Literal["gentle", "photo", "texture"], Help("views", "the images", common=True)
    ] = "photo"
    crop_size: Annotated[Side, _preset("pixels a side of a training view")] = 64
    min_crop: Annotated[Area, _preset("least share of the area in a view; 1 is no crop")] = 0.4
    max_crop: Annotated[Area, _preset("greatest share of the area in a view")] = 1.0
    flip: Annotated[Share, Help("probability of a left-right flip")] = 0.5
    vertical_flip: Annotated[Share, _preset("probability of an upside-down flip")] = 0.0
    quarter_turns: Annotated[Share, _preset("probability of 0 to 3 quarter turns")] = 0.0
    rotate: Annotated[float, Meta(ge=0, le=180), _preset("greatest rotation, in degrees")] = 0.0
    jitter: Annotated[Share, Help("probability of the four changes below")] = 0.8
    brightness: Annotated[Share, _preset("greatest relative change of brightness")] = 0.4
    contrast: Annotated[Share, _preset("greatest relative change of contrast")] = 0.4
    saturation: Annotated[Share, _preset("greatest relative change of saturation")] = 0.2
    hue: Annotated[Share, _preset("greatest change of hue, in turns")] = 0.1
    greyscale: Annotated[Share, _preset("probability of dropping colour")] = 0.2
    blur: Annotated[Share, _preset("probability of a Gaussian blur")] = 0.0
    solarise: Annotated[Share, _preset("probability of solarising every second view")] = 0.2


PRESETS = {
    "photo": AugmentOptions(),
    # Colour, brightness and size often tell classes apart, so these views keep most of each.
    "gentle": AugmentOptions(
        augment="gentle",
        brightness=0.15,
        contrast=0.15,
        saturation=0.1,
        hue=0.02,
        greyscale=0.0,
        solarise=0.0,
    ),
    "texture": AugmentOptions(
        augment="texture",
        min_crop=0.1,
        max_crop=0.4,
        vertical_flip=0.5,
        quarter_turns=1.0,
        rotate=45.0,
        brightness=0.6,
        contrast=0.6,
        saturation=0.8,
        hue=0.5,
        greyscale=0.5,
        solarise=0.0,
    ),
}
