"""Images as a browser can show them, whatever their depth and bands."""

import base64
import io

import numpy as np
from PIL import Image
from torch import Tensor

from homelearn.data.images.decode import decode
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Pixels

_STRETCH = (0.002, 0.998)
# Smaller pictures would show JPEG's blocks once they are enlarged.
_MOST_PNG_SIDE = 64


def picture(item: object, preprocessing: Preprocessing, most_side: int) -> bytes:
    """A JPEG or PNG file. A deep image is stretched to its own range."""
    samples = preprocessing.opaque(decode(item, most_side, preprocessing.axes))
    step = max(1, max(samples.shape[:2]) // (4 * most_side))
    samples = samples[::step, ::step]
    if samples.dtype != np.uint8 or samples.shape[2] not in (1, 3):
        colours = as_colours(samples.astype(np.float32))
        # Stains and spectral bands differ widely in strength, where red, green and blue do not.
        axes = None if samples.shape[2] == 3 else (0, 1)
        low, high = np.quantile(colours, _STRETCH, axis=axes)
        samples = _as_bytes(colours, low, high)
    return _encoded(samples, most_side)


def as_colours(samples: Pixels) -> Pixels:
    """Two bands become magenta and green. More than three share red, green and blue in order."""
    if samples.shape[2] == 1:
        return samples
    if samples.shape[2] == 2:
        return samples[:, :, [0, 1, 0]]
    return np.dstack([third.mean(2) for third in np.array_split(samples, 3, axis=2)])


def data_uri(content: bytes) -> str:
    return f"data:{media_type(content)};base64,{base64.b64encode(content).decode()}"


def media_type(content: bytes) -> str:
    return "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"


class Thumbnails:
    """Of prepared images. Those of 8 bits show as they are, and others share one stretch."""

    def __init__(self, examples: Tensor, is_8_bit: bool) -> None:
        self._limits = np.array([0, 1]) if is_8_bit else np.quantile(examples.numpy(), _STRETCH)

    def data_uri(self, image: Tensor) -> str:
        colours = as_colours(image.permute(1, 2, 0).numpy())
        samples = _as_bytes(colours, *self._limits)
        return data_uri(_encoded(samples, most_side=len(samples)))


def _as_bytes(values: Pixels, low: Pixels, high: Pixels) -> Pixels:
    shares = (values - low) / np.maximum(high - low, 1e-12)
    shown: Pixels = (255 * shares.clip(0, 1)).round()
    return shown.astype(np.uint8)


def _encoded(samples: Pixels, most_side: int) -> bytes:
    image = Image.fromarray(samples if samples.shape[2] == 3 else samples[:, :, 0])
    image.thumbnail((most_side, most_side))
    format = "PNG" if max(image.size) <= _MOST_PNG_SIDE else "JPEG"
    file = io.BytesIO()
    image.save(file, format, quality=90)
    return file.getvalue()
