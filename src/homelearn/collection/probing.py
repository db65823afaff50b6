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
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.shift import Corrector
from homelearn.tasks.shift_fitting import FEWEST_IMAGES, fit_corrector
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
    collection: Collection, encoder: Encoder, classifier: Classifier
) -> Corrector | None:
    """None for a few images, which do not show what is usual."""
    if len(collection) < FEWEST_IMAGES:
        return None
    how = encoder.preprocessing
    is_8_bit = list(how.ranges) == ["uint8"]
    sample = _images(collection, encoder, sample_of(len(collection), FEWEST_IMAGES))
    has_colour = how.channels == 3 and any(image.diff(dim=1).any() for image in sample)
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

    def probe(change: str, indices: Indices) -> Tensor:
        rows = []
        for some in np.array_split(indices, -(-len(indices) // encoder.batch_size)):
            images = [changed(image, change) for image in _images(collection, encoder, some)]
            rows.append(encoder.infer(torch.cat(images)))
        return torch.cat(rows)

    log.info(f"Trying {len(changes)} changes of light and camera on some of the images.")
    return fit_corrector(collection.rows, classifier, changes, probe)


def _images(collection: Collection, encoder: Encoder, indices: Indices) -> list[Tensor]:
    """Each as (1, C, S, S), near its own size, which is where a camera compresses it."""
    how = encoder.preprocessing

    def read(item: object) -> Pixels:
        raster = decode(item, how.least_decoded_side, how.axes)
        return how.prepare(raster, min(max(raster.samples.shape[:2]), 2 * how.size))

    images = []
    source = collection.source
    for index, image in attempt_each(source, collection.in_source[indices].tolist(), read):
        if isinstance(image, UnreadableImage):
            raise HomelearnError(f"{source.names[index]} can no longer be read: {image}")
        images.append(torch.from_numpy(image)[None])
    return images
