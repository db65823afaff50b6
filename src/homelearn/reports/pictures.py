"""Images as a browser can show them, whatever their depth and bands."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from torch import Tensor

from homelearn.data.images.decode import decode
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Pixels
from homelearn.data.reading import attempt_each
from homelearn.data.sources.source import Source
from homelearn.tasks.unit_rows import sample_of

_STRETCH = (0.002, 0.998)
# Smaller pictures would show JPEG's blocks once they are enlarged.
_MOST_PNG_SIDE = 64
_IMAGES_FOR_STRETCH = 48
_SIDE_FOR_STRETCH = 128
# So many images at either end count only if they lie near the rest.
_OUTLYING_IMAGES = 0.05

_Kind = tuple[str, int]
"""A type of samples, and a number of bands."""


@dataclass(frozen=True)
class Display:
    black: float = 0
    white: float = 1
    """Both are shares of the stretch."""
    bands: Sequence[int] = ()
    """One in grey, or three as red, green and blue. With none, all show."""


_PLAIN = Display()


@dataclass(frozen=True)
class Pictures:
    """Those of 8 bits show as they are. The others share one stretch, so that faint stays faint."""

    source: Source
    preprocessing: Preprocessing

    def of(self, item: object, most_side: int, display: Display = _PLAIN) -> bytes:
        """A JPEG or PNG file."""
        samples = self._samples(item, most_side)
        if _is_plain(samples) and display == _PLAIN:
            return _encoded(samples, most_side)
        low, high = self._limits(samples)
        shares = (samples.astype(np.float32) - low) / (high - low)
        if display.bands:
            shares = shares[:, :, np.clip(display.bands, 0, samples.shape[2] - 1)]
        return _encoded(_as_bytes(as_colours(shares), display.black, display.white), most_side)

    @property
    def bands(self) -> int:
        """The most that an image has."""
        return max((bands for _, bands in self._stretches), default=1)

    def _samples(self, item: object, most_side: int) -> Pixels:
        samples = self.preprocessing.opaque(decode(item, most_side, self.preprocessing.axes))
        step = max(1, max(samples.shape[:2]) // (4 * most_side))
        return samples[::step, ::step]

    def _limits(self, samples: Pixels) -> Pixels:
        if _is_plain(samples):
            return np.array([0, 255], np.float32)
        kind = _kind(samples)
        return self._stretches[kind] if kind in self._stretches else _stretch([_range(samples)])

    @cached_property
    def _stretches(self) -> dict[_Kind, Pixels]:
        def measured(item: object) -> tuple[_Kind, Pixels]:
            samples = self._samples(item, _SIDE_FOR_STRETCH)
            return _kind(samples), _range(samples)

        ranges: dict[_Kind, list[Pixels]] = {}
        indices = sample_of(len(self.source), _IMAGES_FOR_STRETCH).tolist()
        for _, result in attempt_each(self.source, indices, measured):
            if isinstance(result, tuple):
                ranges.setdefault(result[0], []).append(result[1])
        return {kind: _stretch(of_kind) for kind, of_kind in ranges.items()}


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


def _kind(samples: Pixels) -> _Kind:
    return samples.dtype.name, samples.shape[2]


def _is_plain(samples: Pixels) -> bool:
    return _kind(samples) in (("uint8", 1), ("uint8", 3))


def _range(samples: Pixels) -> Pixels:
    """(2, bands). The top is that of the brightest spots, as cells may cover little of a frame."""
    limits: Pixels = np.quantile(samples, (_STRETCH[0], 0.9999), axis=(0, 1), method="lower")
    return limits.astype(np.float32)


def _stretch(ranges: Sequence[Pixels]) -> Pixels:
    """(2, bands): the values that become black and white."""
    lows, highs = np.stack(ranges, 1)
    low = np.quantile(lows, _OUTLYING_IMAGES, axis=0, method="lower")
    high = np.quantile(highs, 1 - _OUTLYING_IMAGES, axis=0, method="higher")
    fence = (high - low) / 2
    low = lows.min(0, where=lows >= low - fence, initial=np.inf)
    high = highs.max(0, where=highs <= high + fence, initial=-np.inf)
    # Stains and spectral bands differ widely in strength, where red, green and blue do not.
    if len(low) == 3:
        low, high = low.min(keepdims=True), high.max(keepdims=True)
    # A band of one value is white, unless that is 0.
    low = np.where(high > low, low, np.minimum(low, 0))
    return np.stack([low, np.where(high > low, high, low + 1)])


def _as_bytes(values: Pixels, low: float, high: float) -> Pixels:
    shares = (values - low) / max(high - low, 1e-12)
    shown: Pixels = (255 * shares.clip(0, 1)).round()
    return shown.astype(np.uint8)


def _encoded(samples: Pixels, most_side: int) -> bytes:
    image = Image.fromarray(samples if samples.shape[2] == 3 else samples[:, :, 0])
    image.thumbnail((most_side, most_side))
    format = "PNG" if max(image.size) <= _MOST_PNG_SIDE else "JPEG"
    file = io.BytesIO()
    image.save(file, format, quality=90)
    return file.getvalue()
