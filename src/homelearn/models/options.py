"""The options of the encoder."""

from typing import Annotated, Literal

from msgspec import Meta

from homelearn.config.option import Help, Positive, Section, Several, Side

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_STUDENT = "mobilenetv4_conv_small.e2400_r224_in1k"


class EncoderOptions(Section):
    """The encoder"""

    encoder: Annotated[str, Help("'small' or a timm name", "--pretrained", common=True)] = (
        DEFAULT_BACKBONE
    )
    pretrained: Annotated[
        bool, Help("start from published weights", "the other options", common=True)
    ] = True
    adapt: Annotated[
        Literal["none", "adapter", "last", "all"], Help("what learns", "--pretrained", common=True)
    ] = "adapter"
    init: Annotated[str, Help("start from the weights of this finished run")] = ""
    distil_from: Annotated[
        str, Help("learn this run's embeddings, in a small network", common=True)
    ] = ""
    image_size: Annotated[Side, Help("pixels a side", "the images", common=True)] = 140
    whiten: Annotated[
        bool, Help("compute the first layer from the images, and fix it", "the images")
    ] = False
    normalise_each: Annotated[
        bool, Help("give each image mean 0 and variance 1, when embedding too", "the images")
    ] = False
    frozen_statistics: Annotated[
        bool, Help("keep the batch-norm statistics as they are", "--pretrained")
    ] = False

    @property
    def learns_nothing(self) -> bool:
        """The run is its backbone as it was given, without an adapter."""
        return self.adapt == "none"

    @property
    def adapter_learns_alone(self) -> bool:
        """The backbone is frozen, and the steps train the adapter's MLP on cached features."""
        return self.adapt == "adapter"

    @property
    def only_last_blocks_learn(self) -> bool:
        """The steps train the backbone's last quarter on pixels, and then an adapter is fitted."""
        return self.adapt == "last"

    @property
    def whole_backbone_learns(self) -> bool:
        """The steps train all of it on pixels. A pretrained one then gets an adapter."""
        return self.adapt == "all"


class AdapterOptions(Section):
    """The adapter of a pretrained backbone"""

    blocks: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...], Help("whose outputs are pooled", "the backbone")
    ] = (3, 6, 9, 12)
    cached_views: Annotated[
        int, Meta(ge=2, le=64), Help("of each image, the plain one included", "the data")
    ] = 4
    components: Annotated[Several, Help("the most that whitening keeps")] = 768
    ridge: Annotated[Positive, Help("of the whitening; more makes it milder", "the images")] = 0.03
    neighbours: Annotated[int, Meta(ge=1), Help("nearest images that count as views")] = 10
    adapter_layers: Annotated[
        tuple[Several, ...], Meta(min_length=1), Help("the widths of its MLP")
    ] = (512, 96)
    pixel_encoder: Annotated[
        Literal["auto", "always", "never"], Help("join a small encoder, trained from scratch")
    ] = "auto"
