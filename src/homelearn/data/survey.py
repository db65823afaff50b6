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
from homelearn.errors import NotImages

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
_AXIAL_MARGIN = 0.02
_FEWEST_IMAGES_WITHOUT_AN_UP = 20
# A few hot pixels must not decide the bit depth. They end up above 1, unclipped.
_RANGE_QUANTILES = (0.001, 0.999)
_ROWS_FOR_RANGE = 512
_MOST_SIGNAL_CHANNELS = 64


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
    short_side: int = 0
    """The median of the images' shorter sides."""

    @property
    def may_be_signals(self) -> bool:
        """As (N, channels, time) arrays are, which read as (N, H, W)."""
        return self.short_side <= _MOST_SIGNAL_CHANNELS and self.side >= 12 * self.short_side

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
    short_side: int
    bands: int
    dtype: np.dtype[np.generic]
    lowest: float
    highest: float
    samples: Pixels
    """An even grid of the image's pixels, in its own type."""
    looks_transparent: bool | None
    """None unless the file calls its last band alpha."""
    is_in_units: bool

    def without_alpha(self) -> "_Glance":
        if self.looks_transparent is None:
            return self
        return replace(self, bands=self.bands - 1, samples=on_white(self.samples))


def survey(source: Source, indices: Sequence[int], axes: Axes = "auto") -> Survey:
    chosen = generator(0, "survey").permutation(len(indices))[:SAMPLE_SIZE]
    drawn = sorted(indices[i] for i in chosen.tolist())
    results = list(attempt_each(source, drawn, partial(_glance, axes=axes)))
    glances = [result for _, result in results if isinstance(result, _Glance)]
    if not glances:
        index, error = results[0]
        raise NotImages(
            f"No image of {source.description} can be read. "
            f"The first is {printable(source.names[index])}: {printable(error)}"
        )

    alpha = is_alpha([glance.looks_transparent for glance in glances])
    if alpha:
        glances = [glance.without_alpha() for glance in glances]
    channels = agreed_bands([glance.bands for glance in glances])
    usable_bands = (1, 3) if channels == 3 else (channels,)
    glances = [glance for glance in glances if glance.bands in usable_bands]

    ranges = _ranges(glances)
    scaling = Preprocessing(_GLANCE_SIZE, channels, ranges, mean=(), std=())
    images = np.stack([scaling.prepare(Raster(glance.samples)) for glance in glances])
    mean = images.mean((0, 2, 3), dtype=np.float64)
    std = images.std((0, 2, 3), dtype=np.float64)
    # Normalising divides by it, and a band may be constant.
    std = np.where(std > 1e-6, std, 1.0)
    grey = images.mean(1)
    return Survey(
        side=int(np.median([glance.side for glance in glances])),
        short_side=int(np.median([glance.short_side for glance in glances])),
        channels=channels,
        ranges=ranges,
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        upright=_is_upright(grey),
        centred=_is_centred(grey),
        images=len(indices),
        alpha=alpha,
        axial=_is_axial(grey),
    )


def _ranges(glances: Sequence[_Glance]) -> dict[str, Range]:
    """Scans of one set are signed or not, and whole or not, by their values. They share a scale."""
    in_units = {glance.dtype for glance in glances if glance.is_in_units}
    sixteen_bits = {np.dtype(np.uint16), np.dtype(np.int16)}
    scans = in_units | sixteen_bits
    ranges = {}
    for dtype in sorted({glance.dtype for glance in glances}, key=str):
        family = scans if dtype in scans else {dtype}
        alike = [glance for glance in glances if glance.dtype in family]
        widest = np.result_type(*{glance.dtype for glance in alike})
        lowest = min(glance.lowest for glance in alike)
        highest = max(glance.highest for glance in alike)
        ranges[dtype.name] = fitted_range(widest, lowest, highest)
    return ranges


def _glance(item: object, axes: Axes) -> _Glance:
    raster = decode(item, _DECODED_SIDE, axes)
    pixels = raster.samples
    height, width, bands = pixels.shape
    samples = pixels[np.ix_(_even_grid(height), _even_grid(width))]
    if bands == 3 and _looks_grey(pixels):
        bands = 1
        samples = samples[:, :, :1]
    lowest, highest = _span(pixels)
    return _Glance(
        side=max(raster.full_size),
        short_side=min(raster.full_size),
        bands=bands,
        dtype=pixels.dtype,
        lowest=lowest,
        highest=highest,
        samples=samples,
        looks_transparent=raster.looks_transparent() if raster.marks_alpha else None,
        is_in_units=raster.is_in_units,
    )


def _even_grid(side: int) -> Pixels:
    centres = (np.arange(_GLANCE_SIZE) + 0.5) * side / _GLANCE_SIZE
    return centres.astype(int)


def _looks_grey(pixels: Pixels) -> bool:
    sparse = pixels[::4, ::4]
    return bool((sparse == sparse[:, :, :1]).all())


def _span(pixels: Pixels) -> Range:
    if pixels.dtype == np.uint8:
        return 0.0, 255.0
    stride = 1 + len(pixels) // _ROWS_FOR_RANGE
    lowest, highest = np.quantile(pixels[::stride], _RANGE_QUANTILES).tolist()
    if not np.isfinite(highest - lowest):
        raise UnreadableImage("has values too large to scale")
    return lowest, highest


def _is_centred(images: Pixels) -> bool:
    # The mean of N unrelated images keeps 1/N of their variance.
    chance_share = 1 / len(images)
    mean_image = images.mean(0)
    return bool(mean_image.var() > (_CENTRED_SHARE + chance_share) * images.var())


def _is_axial(images: Pixels) -> bool:
    """Things that lie at random angles lean towards the diagonals as much as towards the axes."""
    falling = images[:, 1:, 1:] - images[:, :-1, :-1]
    rising = images[:, :-1, 1:] - images[:, 1:, :-1]
    energy = (falling**2 + rising**2).mean((1, 2)) + 1e-12
    to_axes = (2 * falling * rising).mean((1, 2)) / energy
    to_diagonals = (falling**2 - rising**2).mean((1, 2)) / energy
    return bool(to_axes.std() > _AXIAL_RATIO * to_diagonals.std() + _AXIAL_MARGIN)


def _is_upright(images: Pixels) -> bool:
    """Tests which way edges run and face, and where they lie. A slope of light moves none."""
    if len(images) < _FEWEST_IMAGES_WITHOUT_AN_UP:
        return True
    down = _centred_differences(images, axis=1)
    across = _centred_differences(images, axis=2)
    down_strength = np.abs(down).mean((1, 2)) + 1e-9
    across_strength = np.abs(across).mean((1, 2)) + 1e-9
    down /= down.std((1, 2), keepdims=True) + 1e-9

    anisotropy = (down_strength - across_strength) / (down_strength + across_strength)
    skewness = (down**3).mean((1, 2))
    directions = [anisotropy, np.tanh(skewness)]

    layouts = []
    for edges in (np.abs(down), np.abs(across) / across_strength[:, None, None]):
        by_row = edges.mean(2)
        over_mirror_row = by_row - by_row[:, ::-1]
        top_half = over_mirror_row[:, : _GLANCE_SIZE // 2]
        layouts += [quarter.mean(1) for quarter in np.array_split(top_half, 2, axis=1)]

    # An object that is a pixel off centre moves the layout a little, so that needs more.
    return (
        _largest_effect(directions) > _UPRIGHT_EFFECT
        or _largest_effect(layouts) > _UPRIGHT_LAYOUT_EFFECT
    )


def _centred_differences(images: Pixels, axis: int) -> Pixels:
    differences = np.diff(images, axis=axis)
    centred: Pixels = differences - differences.mean((1, 2), keepdims=True)
    return centred


def _largest_effect(measures: list[Pixels]) -> float:
    """The greatest |mean| / standard deviation, of measures that have a value for each image."""
    effects = np.abs(np.mean(measures, 1)) / (np.std(measures, 1) + 1e-6)
    return float(effects.max())
