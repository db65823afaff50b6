"""The options of reading images."""

from typing import Annotated, Literal

from msgspec import Meta

from homelearn.config.option import Help, Section

Axes = Literal["auto", "HWC", "CHW"]


class DataOptions(Section):
    """Reading the images (later commands read alike)"""

    tile: Annotated[
        int,
        Meta(ge=0, le=8192),
        Help("cut images into tiles of this many pixels a side; 0 does not", common=True),
    ] = 0
    axes: Annotated[Axes, Help("the order of an array's height, width and channels")] = "auto"
