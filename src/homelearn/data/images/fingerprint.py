"""What tells one image from another: a digest of its pixels, and a thumbnail for near copies."""

import hashlib

import numpy as np
from PIL import Image

from homelearn.data.images.raster import Pixels

THUMBNAIL_SIDE = 32
FINGERPRINT = np.dtype(
    [("digest", "<i8"), ("contrast", "<f4"), ("thumbnail", "u1", (3, *[THUMBNAIL_SIDE] * 2))]
)


def digest_of(stored: Pixels) -> int:
    return int.from_bytes(hashlib.sha256(stored.data).digest()[:8], "little", signed=True)


def fingerprint(stored: Pixels) -> Pixels:
    """Of (C, S, S) pixels as a run caches them. The thumbnail is stretched from 0 to 255."""
    record = np.zeros((), FINGERPRINT)
    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    planes = stored.astype(np.float32)
    if len(planes) > 3:
        planes = np.stack([third.mean(0) for third in np.array_split(planes, 3)])
    if planes.shape[1:] != size:
        bilinear = Image.Resampling.BILINEAR
        planes = np.stack(
            [np.asarray(Image.fromarray(each).resize(size, bilinear)) for each in planes]
        )
    planes -= planes.min()
    record["contrast"] = planes.std((1, 2)).max()
    record["digest"] = digest_of(stored)
    record["thumbnail"] = (planes * (255 / max(planes.max(), 1e-30)) + 0.5)[
        np.arange(3) % len(planes)
    ]
    return record
