"""A look at some of the training images, from which the defaults follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from homelearn.core.seeds import generator
from homelearn.core.text import printable
from homelearn.data.images.decode import decode
from homelearn.data.images.preprocessing import Preprocessing, Range, fitted_range
from homelearn.data.images.raster import Pixels, Raster, UnreadableImage, on_white
from homelearn.data.inspection import agreed_bands, is_alpha
from homelearn.data.options import Axes
from homelearn.data.reading import attempt_each
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError

SAMPLE_SIZE = 512
_GLANCE_SIZE = 32
_DECODED_SIDE = 256
# A sign of an "up" must stand out by this many standard deviations. Chance rarely gets there in a
# full sample, and usually does in a small one, which is the safer mistake. CIFAR-10 is at about
# 0.4, and blood cells, a little off centre, at 0.15.
_UPRIGHT_EFFECT = 0.22
_UPRIGHT_LAYOUT_EFFECT = 0.45
# Of the variance, that which the mean image holds. Photographs have under 0.05.
_CENTRED_SHARE = 0.15
_AXIAL_RATIO = 3


@dataclass(frozen=True)
class Survey:
    side: int
    """The median of the images' longer sides."""
    channels: int
    ranges: dict[str, Range]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    upright: bool
    """Whether the images would look different turned, as photographs do."""
    centred: bool
    """Whether they share a layout, such as one object in the middle of a plain ground."""
    images: int
    alpha: bool = False
    """Whether the band that TIFF files call alpha is so."""
    axial: bool = False
    """Whether edges follow the frame, so that "across" and "down" may be different things."""

    @property
    def are_photographs(self) -> bool:
        return self.upright and self.channels == 3 and not self.centred

    @property
    def is_8_bit(self) -> bool:
        return list(self.ranges) == ["uint8"]

    @property
    def spans_black_to_white(self) -> bool:
        """As the pictures do that backbones are published for. Measurements need not."""
        return set(self.ranges.values()) <= {(0, 1), (0, 255)}


@dataclass(frozen=True)
class _Glance:
    side: int
    bands: int
    dtype: np.dtype[np.generic]
    lowest: float
    highest: float
    samples: Pixels
    """An even grid of the image's pixels, in its own type."""
    looks_transparent: bool | None
    """None unless the file calls its last band alpha."""

    def without_alpha(self) -> "_Glance":
        if self.looks_transparent is None:
            return self
        return replace(self, bands=self.bands - 1, samples=on_white(self.samples))


def survey(source: Source, indices: Sequence[int], axes: Axes = "auto") -> Survey:
    chosen = generator(0, "survey").permutation(len(indices))[:SAMPLE_SIZE]
    drawn = sorted(indices[i] for i in chosen)
    results = list(attempt_each(source, drawn, partial(_glance, axes=axes)))
    glances = [result for _, result in results if isinstance(result, _Glance)]
    if not glances:
        index, error = results[0]
        raise HomelearnError(
            f"No image of {source.description} can be read. "
            f"The first is {printable(source.names[index])}: {printable(error)}"
        )

    if alpha := is_alpha([glance.looks_transparent for glance in glances]):
        glances = [glance.without_alpha() for glance in glances]
    channels = agreed_bands([glance.bands for glance in glances])
    glances = [g for g in glances if g.bands == channels or (g.bands, channels) == (1, 3)]

    ranges = {}
    for dtype in sorted({glance.dtype for glance in glances}, key=str):
        alike = [glance for glance in glances if glance.dtype in _same_depth(dtype)]
        span = min(g.lowest for g in alike), max(g.highest for g in alike)
        ranges[dtype.name] = fitted_range(dtype, *span)

    scaling = Preprocessing(_GLANCE_SIZE, channels, ranges, (), ())
    images = np.stack([scaling.prepare(Raster(glance.samples)) for glance in glances])
    std = images.std((0, 2, 3), dtype=np.float64)
    return Survey(
        int(np.median([glance.side for glance in glances])),
        channels,
        ranges,
        tuple(images.mean((0, 2, 3), dtype=np.float64).tolist()),
        tuple(np.where(std > 1e-6, std, 1.0).tolist()),
        _is_upright(grey := images.mean(1)),
        bool(grey.mean(0).var() > (_CENTRED_SHARE + 1 / len(grey)) * grey.var()),
        len(indices),
        alpha,
        _is_axial(grey),
    )


def _same_depth(dtype: np.dtype[np.generic]) -> tuple[object, ...]:
    """Scans of one set are signed or not by their values, and must share a scale."""
    return (np.uint16, np.int16) if dtype in (np.uint16, np.int16) else (dtype,)


def _glance(item: object, axes: Axes) -> _Glance:
    raster = decode(item, _DECODED_SIDE, axes)
    pixels = raster.samples
    height, width, bands = pixels.shape
    rows, columns = (((np.arange(_GLANCE_SIZE) + 0.5) * n / _GLANCE_SIZE) for n in (height, width))
    samples = pixels[np.ix_(rows.astype(int), columns.astype(int))]
    if bands == 3 and (pixels[::4, ::4] == pixels[::4, ::4, :1]).all():
        bands = 1
        samples = samples[:, :, :1]
    lowest = 0.0
    highest = 255.0
    if pixels.dtype != np.uint8:
        # A few hot pixels must not decide the bit depth. They end up above 1, unclipped.
        lowest, highest = np.quantile(pixels[:: 1 + height // 512], [0.001, 0.999]).tolist()
        if not np.isfinite(highest - lowest):
            raise UnreadableImage("has values too large to scale")
    looks = raster.looks_transparent() if raster.marks_alpha else None
    return _Glance(max(raster.full_size), bands, pixels.dtype, lowest, highest, samples, looks)


def _is_axial(images: Pixels) -> bool:
    """Things that lie at random angles lean towards the diagonals as much as towards the axes."""
    falling = images[:, 1:, 1:] - images[:, :-1, :-1]
    rising = images[:, :-1, 1:] - images[:, 1:, :-1]
    energy = (falling**2 + rising**2).mean((1, 2)) + 1e-12
    to_axes, to_diagonals = (
        (each.mean((1, 2)) / energy).std()
        for each in (2 * falling * rising, falling**2 - rising**2)
    )
    return bool(to_axes > _AXIAL_RATIO * to_diagonals + 0.02)


def _is_upright(images: Pixels) -> bool:
    """Tests which way edges run and face, and where they lie. A slope of light moves none."""
    if len(images) < 20:
        return True
    down, across = (np.diff(images, axis=axis) for axis in (1, 2))
    down, across = (each - each.mean((1, 2), keepdims=True) for each in (down, across))
    steep, level = (np.abs(each).mean((1, 2)) + 1e-9 for each in (down, across))
    down /= down.std((1, 2), keepdims=True) + 1e-9
    directions = [(steep - level) / (steep + level), np.tanh((down**3).mean((1, 2)))]
    layouts = []
    for edges in (np.abs(down), np.abs(across) / level[:, None, None]):
        rows = edges.mean(2)
        excess = (rows - rows[:, ::-1])[:, : _GLANCE_SIZE // 2]
        layouts += [part.mean(1) for part in np.array_split(excess, 2, axis=1)]

    def effect(signs: list[Pixels]) -> float:
        return float((np.abs(np.mean(signs, 1)) / (np.std(signs, 1) + 1e-6)).max())

    # An object that is a pixel off centre moves the layout a little, so that needs more.
    return effect(directions) > _UPRIGHT_EFFECT or effect(layouts) > _UPRIGHT_LAYOUT_EFFECT
