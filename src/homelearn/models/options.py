"""The options of the encoder."""

from typing import Annotated

from homelearn.config.option import Help, Section, Side


class EncoderOptions(Section):
    """The encoder"""

    encoder: Annotated[str, Help("'small', or any timm model", "the device", common=True)] = "small"
    pretrained: Annotated[bool, Help("start from its published weights", common=True)] = False
    init: Annotated[str, Help("start from the weights of this finished run")] = ""
    image_size: Annotated[Side, Help("pixels a side", "the images", common=True)] = 64
    whiten: Annotated[
        bool, Help("compute the first layer from the images, and fix it", "the images")
    ] = False
    normalise_each: Annotated[
        bool, Help("give each image mean 0 and variance 1, when embedding too", "the images")
    ] = False
    frozen_statistics: Annotated[
        bool, Help("keep the batch-norm statistics as they are", "--pretrained")
    ] = False
