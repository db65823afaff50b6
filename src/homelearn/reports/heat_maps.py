"""The page of `detect`: the worst images first, each under its heat map."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from homelearn.data.reading import attempt_each
from homelearn.embeddings.detections import Detections, Map
from homelearn.reports.page import templates
from homelearn.reports.pictures import Pictures, data_uri

MOST_SHOWN = 200
SIDE = 480
# Multiples of the threshold, and the red, green, blue and opacity at each.
_LEVELS = (0.8, 1.0, 1.3)
_COLOURS = ((255, 220, 0, 0), (255, 150, 0, 110), (230, 0, 40, 160))


class _Shown(NamedTuple):
    path: str
    score: float
    has_failed: bool
    picture: str | None
    heat: str
    is_strip: bool


def heat(values: Map) -> Image.Image:
    """With transparency, to lay over the image."""
    bands = [np.interp(values, _LEVELS, band) for band in zip(*_COLOURS, strict=True)]
    return Image.fromarray(np.dstack(bands).astype(np.uint8))


def render_heat_maps(found: Detections, worst_first: list[int], pictures: Pictures) -> bytes:
    template = templates().get_template("heat_maps.html")
    page = template.render(
        title=f"Defects in {pictures.source.description}",
        summary=found._repr_html_(),
        shown=list(_shown(found, worst_first[:MOST_SHOWN], pictures)),
        total=len(worst_first),
    )
    return page.encode(errors="backslashreplace")


def _shown(found: Detections, places: list[int], pictures: Pictures) -> Iterator[_Shown]:
    indices = sorted(found.indices[place] for place in places)
    rows, columns = found.maps[places[0]].shape
    is_strip = columns > 3 * rows
    side = 3 * SIDE if is_strip else SIDE
    attempts = attempt_each(pictures.source, indices, lambda item: pictures.of(item, side))
    files = {index: data_uri(file) for index, file in attempts if isinstance(file, bytes)}
    for place in places:
        heat(found.maps[place]).save(file := io.BytesIO(), "PNG")
        picture = files.get(found.indices[place])
        verdict = found.scores[place], found.failed[place]
        yield _Shown(found.paths[place], *verdict, picture, data_uri(file.getvalue()), is_strip)
