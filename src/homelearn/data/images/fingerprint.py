"""What tells one image from another: a digest of its pixels, and a thumbnail for near copies."""

import hashlib

import numpy as np
from PIL import Image

from homelearn.data.images.raster import Pixels

THUMBNAIL_SIDE = 32
FINGERPRINT = np.dtype(
    [
        ("digest", "<i8"),
        ("contrast", "<f4"),
        ("thumbnail", "u1", (3, THUMBNAIL_SIDE, THUMBNAIL_SIDE)),
    ]
)


def digest_of(stored: Pixels) -> int:
    digest = hashlib.sha256(np.ascontiguousarray(stored).data).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def fingerprint(stored: Pixels) -> Pixels:
    """Of (C, S, S) pixels as a run caches them. The thumbnail is stretched from 0 to 255."""
    record = np.zeros((), FINGERPRINT)
    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    planes = stored.astype(np.float32)
    if len(planes) > 3:
        planes = np.stack([third.mean(0) for third in np.array_split(planes, 3)])
    if planes.shape[1:] != size:
        images = [Image.fromarray(plane) for plane in planes]
        resized = [image.resize(size, Image.Resampling.BILINEAR) for image in images]
        planes = np.stack([np.asarray(image) for image in resized])
    planes -= planes.min()
    record["contrast"] = planes.std((1, 2)).max()
    record["digest"] = digest_of(stored)
    stretched = planes * (255 / np.maximum(planes.max(), 1e-30))
    three_bands = stretched[np.arange(3) % len(planes)]
    # Storing them as bytes truncates, so adding a half rounds.
    record["thumbnail"] = three_bands + 0.5
    return record
