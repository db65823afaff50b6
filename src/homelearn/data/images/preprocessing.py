"""From decoded samples to an encoder's input. It is stored with the encoder."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from homelearn.core.devices import constants
from homelearn.core.text import counted
from homelearn.data.images.decode import decode
from homelearn.data.images.raster import Pixels, Raster, UnreadableImage, on_white
from homelearn.data.options import Axes

Range = tuple[float, float]

TYPE_RANGES = {"uint8": (0.0, 255.0), "uint16": (0.0, 65535.0), "int16": (-32768.0, 32767.0)}
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
FLAT_IMAGE_VARIANCE = 1e-4
# A JPEG is decoded at a half, a quarter or an eighth of its size only if this many pixels remain.
LEAST_DECODED_SIDE = 320
_SAME_DEPTH = {"uint16": "int16", "int16": "uint16"}
# Floats within this span are taken to run from 0 to 1.
_NEAR_UNIT_RANGE = (-0.25, 1.5)


@dataclass(frozen=True)
class Preprocessing:
    """Match the bands, resize the whole image to a square, scale to about 0..1, normalise."""

    size: int
    channels: int
    ranges: dict[str, Range]
    """For each sample type seen in training, the values that become 0 and 1."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    normalise_each: bool = False
    alpha: bool = False
    """Whether a band that a TIFF calls alpha was so in the training images."""
    axes: Axes = "auto"
    tile: int = 0
    """Where it is not 0, the commands cut images into tiles of this size first."""

    @property
    def least_decoded_side(self) -> int:
        return max(LEAST_DECODED_SIDE, 2 * self.size)

    def read(self, item: object) -> Pixels:
        return self.prepare(decode(item, self.least_decoded_side, self.axes))

    def opaque(self, raster: Raster) -> Pixels:
        """On white, if its last band is alpha. The training images have settled that."""
        may_be_alpha = raster.marks_alpha and raster.samples.shape[2] != self.channels
        is_alpha = may_be_alpha and (self.alpha or raster.looks_transparent())
        return on_white(raster.samples) if is_alpha else raster.samples

    def prepare(self, raster: Raster, shape: tuple[int, int] | None = None) -> Pixels:
        """(C, size, size), or (C, *shape), float32 in about 0..1. Nothing is clipped."""
        pixels = self.opaque(raster)
        low, high = self.ranges.get(pixels.dtype.name) or self._other_range(pixels, raster)
        resized = _resize(_with_channels(pixels, self.channels), shape or (self.size, self.size))
        planes = resized.transpose(2, 0, 1).astype(np.float32)
        scaled: Pixels = (planes - low) / (high - low)
        return scaled

    def _other_range(self, pixels: Pixels, raster: Raster) -> Range:
        """For a type that training did not see."""
        name = pixels.dtype.name
        deep_ranges = [span for trained, span in self.ranges.items() if trained != "uint8"]
        if raster.is_in_units and deep_ranges:
            return deep_ranges[0]
        if name in TYPE_RANGES:
            same_depth = _SAME_DEPTH.get(name, name)
            return self.ranges.get(same_depth, TYPE_RANGES[name])
        # Floats and wide integers have no range of their own, so the narrowest that fits is taken.
        lowest = float(pixels.min())
        highest = float(pixels.max())
        low, high = _NEAR_UNIT_RANGE
        if pixels.dtype.kind == "f" and low <= lowest and highest <= high:
            return 0.0, 1.0
        # Floats around 0 were standardised, by statistics that cannot be known.
        is_standardised = lowest < 0 and highest - lowest <= 255
        if not is_standardised:
            for low, high in [*sorted(self.ranges.values()), *TYPE_RANGES.values()]:
                if low <= lowest and highest <= high:
                    return low, high
        raise UnreadableImage(
            f"has {name} samples from {lowest:g} to {highest:g}, and the encoder was trained on "
            f"{' and '.join(self.ranges)}. Give floats from 0 to 1"
        )

    def normalise(self, images: Tensor) -> Tensor:
        """Prepared (N, C, H, W) images as the network takes them."""
        mean, std = constants([self.mean, self.std], images)[:, :, None, None]
        # Whole planes in the images' own layout vectorise, where three numbers a pixel would not.
        plane = torch.zeros_like(images[0])
        images = torch.addcmul(plane - mean / std, images, plane + 1 / std)
        if self.normalise_each:
            images = images - images.mean((1, 2, 3), keepdim=True)
            variance = images.square().mean((1, 2, 3), keepdim=True)
            images = images * (variance + FLAT_IMAGE_VARIANCE).rsqrt()
        return images


def fitted_range(dtype: np.dtype[np.generic], lowest: float, highest: float) -> Range:
    """The range for samples that were seen to span `lowest` to `highest`."""
    if dtype == np.uint8:
        return TYPE_RANGES["uint8"]
    low = min(0.0, lowest)
    if dtype.kind in "iu":
        # The bit depth that the camera had: 12-bit data in 16-bit samples ends at 4095.
        bits = max(8, int(max(highest, 0)).bit_length())
        return low, 2.0**bits - 1
    if highest <= low:
        return low, low + 1
    # Floats get a customary range if they reach past a quarter of it.
    if low == 0 and 0.25 < highest <= 1:
        return 0.0, 1.0
    if low == 0 and 64 < highest <= 255:
        return TYPE_RANGES["uint8"]
    return low, highest


def _with_channels(pixels: Pixels, channels: int) -> Pixels:
    bands = pixels.shape[2]
    if bands == channels:
        return pixels
    if (bands, channels) == (1, 3):
        return pixels.repeat(3, axis=2)
    if (bands, channels) != (3, 1):
        raise UnreadableImage(f"has {counted(bands, 'band')}, and the encoder takes {channels}")
    if pixels.dtype == np.uint8:
        return np.atleast_3d(np.asarray(Image.fromarray(pixels).convert("L")))
    grey: Pixels = pixels.astype(np.float32) @ _LUMA[:, None]
    return grey


def _resize(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Pillow's antialiased bilinear filter, which timm's own transforms reproduce exactly."""
    if pixels.shape[:2] == shape:
        return pixels

    def resized(plane: Pixels) -> Pixels:
        return np.asarray(Image.fromarray(plane).resize(shape[::-1], Image.Resampling.BILINEAR))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    dtype = np.uint8 if pixels.dtype == np.uint8 else np.float32
    return np.dstack([resized(band.astype(dtype)) for band in pixels.transpose(2, 0, 1)])
