"""Trying changes of light, lens and camera on a collection's images, for a saved classifier."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.augment.conditions import Conditions, under
from homelearn.collection.images import Collection
from homelearn.core.messages import log
from homelearn.data.images.decode import decode
from homelearn.data.images.raster import Pixels, UnreadableImage
from homelearn.data.reading import attempt_each
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.few_labels import Examples
from homelearn.tasks.shift import Corrector
from homelearn.tasks.shift_fitting import FEWEST_IMAGES, Probes, fit_corrector
from homelearn.tasks.unit_rows import Indices, sample_of

CHANGES = {
    "darker": Conditions(exposure=-0.6),
    "brighter": Conditions(exposure=0.35),
    "warmer": Conditions(warmth=0.2),
    "cooler": Conditions(warmth=-0.2),
    "greener": Conditions(tint=0.12),
    "pinker": Conditions(tint=-0.12),
    "softer": Conditions(blur=0.013),
    "noisier": Conditions(noise=0.25),
    "more compressed": Conditions(compression=85),
    "closer": Conditions(zoom=0.25),
    "farther away": Conditions(zoom=-0.2),
}


def corrector_for(
    collection: Collection, encoder: Encoder, examples: Examples, classifier: Classifier
) -> Corrector | None:
    """None for a few images, which do not show what is usual."""
    sample = _images(collection, encoder, sample_of(len(collection), 2 * FEWEST_IMAGES))
    if len(sample) < FEWEST_IMAGES:
        return None
    how = encoder.preprocessing
    is_8_bit = list(how.ranges) == ["uint8"]
    has_colour = how.channels == 3 and any(image.diff(dim=1).any() for image in sample.values())
    changes = {
        name: bool(conditions.exposure or conditions.warmth or conditions.tint)
        for name, conditions in CHANGES.items()
        if has_colour or not (conditions.warmth or conditions.tint)
        if (is_8_bit and how.channels in (1, 3)) or not conditions.compression
    }

    def changed(image: Tensor, change: str) -> Tensor:
        # Values past 1 came in a deeper type than the encoder was trained on.
        image = under(image, CHANGES[change], bounded=is_8_bit and bool(image.max() <= 1))
        return F.interpolate(image, how.size, mode="bilinear", antialias=True)

    def probe(change: str, indices: Indices) -> Probes:
        kept: list[int] = []
        rows = [torch.empty(0, encoder.spec.width)]
        for start in range(0, len(indices), encoder.batch_size):
            images = _images(collection, encoder, indices[start : start + encoder.batch_size])
            if images:
                kept += images
                rows.append(encoder.infer(torch.cat([changed(i, change) for i in images.values()])))
        return Probes(collection.rows.raw(np.array(kept, np.int64)), torch.cat(rows))

    log.info(f"Trying {len(changes)} changes of light and camera on some of the images.")
    return fit_corrector(collection.rows, examples, classifier, changes, probe)


def _images(collection: Collection, encoder: Encoder, indices: Indices) -> dict[int, Tensor]:
    """Each as (1, C, S, S), near its own size, which is where a camera compresses it.

    One whose file has gone since it was embedded is left out.
    """
    how = encoder.preprocessing

    def read(item: object) -> Pixels:
        raster = decode(item, how.least_decoded_side, how.axes)
        side = min(max(raster.samples.shape[:2]), 2 * how.size)
        return how.prepare(raster, (side, side))

    attempts = attempt_each(collection.source, collection.in_source[indices].tolist(), read)
    return {
        index: torch.from_numpy(image)[None]
        for index, (_, image) in zip(indices.tolist(), attempts, strict=True)
        if not isinstance(image, UnreadableImage)
    }
