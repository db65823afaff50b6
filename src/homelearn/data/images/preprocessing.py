"""From decoded samples to an encoder's input. It is stored with the encoder."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from homelearn.core.devices import send
from homelearn.data.images.decode import Pixels, UnreadableImage

Range = tuple[float, float]

TYPE_RANGES = {"uint8": (0.0, 255.0), "uint16": (0.0, 65535.0), "int16": (-32768.0, 32767.0)}
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
FLAT_IMAGE_VARIANCE = 1e-4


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

    def prepare(self, pixels: Pixels, size: int | None = None) -> Pixels:
        """(C, size, size) float32 in about 0..1. Nothing is clipped."""
        low, high = self.ranges.get(pixels.dtype.name) or _own_range(pixels)
        resized = _resize(_with_channels(pixels, self.channels), size or self.size)
        scaled: Pixels = (resized.transpose(2, 0, 1).astype(np.float32) - low) / (high - low)
        return scaled

    def normalise(self, images: Tensor) -> Tensor:
        """Prepared (N, C, H, W) images as the network takes them."""
        statistics = torch.tensor([self.mean, self.std], dtype=images.dtype)
        mean, std = send(statistics, images.device)[:, :, None, None]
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
        return low, 2.0 ** max(8, int(max(highest, 0)).bit_length()) - 1
    if highest <= low or (low == 0 and 0.25 < highest <= 1):
        return low, low + 1
    return low, highest


def _own_range(pixels: Pixels) -> Range:
    if pixels.dtype.name in TYPE_RANGES:
        return TYPE_RANGES[pixels.dtype.name]
    # Floats and wide integers have no telling range of their own, beyond the custom of 0..1.
    return fitted_range(pixels.dtype, float(pixels.min()), max(1.0, float(pixels.max())))


def _with_channels(pixels: Pixels, channels: int) -> Pixels:
    bands = pixels.shape[2]
    if bands == channels:
        return pixels
    if (bands, channels) == (1, 3):
        return pixels.repeat(3, axis=2)
    if (bands, channels) != (3, 1):
        raise UnreadableImage(
            f"has {bands} band{'s' * (bands > 1)}, and the encoder takes {channels}"
        )
    if pixels.dtype == np.uint8:
        return np.atleast_3d(np.asarray(Image.fromarray(pixels).convert("L")))
    grey: Pixels = pixels.astype(np.float32) @ _LUMA[:, None]
    return grey


def _resize(pixels: Pixels, size: int) -> Pixels:
    """Pillow's antialiased bilinear filter, which timm's own transforms reproduce exactly."""
    if pixels.shape[:2] == (size, size):
        return pixels

    def resized(plane: Pixels) -> Pixels:
        return np.asarray(Image.fromarray(plane).resize((size, size), Image.Resampling.BILINEAR))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    dtype = np.uint8 if pixels.dtype == np.uint8 else np.float32
    return np.dstack([resized(band.astype(dtype)) for band in pixels.transpose(2, 0, 1)])
