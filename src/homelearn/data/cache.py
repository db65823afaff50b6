"""The training images, decoded once into a file. Memory stays flat in their number."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.devices import send
from homelearn.core.files import replacing, write_whole
from homelearn.data.images.decode import decode
from homelearn.data.images.fingerprint import digest_of, fingerprint
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Pixels
from homelearn.data.reading import Skipped, read_each
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError

_PIXELS = "pixels.bin"
_INDEX = "index.json"
_ROWS_A_COPY = 256


@dataclass(frozen=True)
class Layout:
    """How images are stored: this many pixels a side, as bytes or else as float32."""

    size: int
    as_bytes: bool

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(np.uint8 if self.as_bytes else np.float32)


@dataclass(frozen=True)
class _Index:
    key: str | None
    digest: str
    channels: int
    layout: Layout
    kept: list[int]
    skipped: list[tuple[int, str]]


class PixelCache:
    """Rows of prepared images. Row i is image `kept[i]` of the source."""

    def __init__(self, folder: Path) -> None:
        index = msgspec.json.decode((folder / _INDEX).read_bytes(), type=_Index)
        self.key = index.key
        self.digest = index.digest
        self.layout = index.layout
        self.kept = np.array(index.kept)
        self.skipped = index.skipped
        self._path = folder / _PIXELS
        self._shape = (index.channels, index.layout.size, index.layout.size)

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def nbytes(self) -> int:
        return self._path.stat().st_size

    def take(
        self, rows: Sequence[int], device: torch.device, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """(N, C, size, size) images in about 0..1."""
        return as_float(send(self._read(rows), device), dtype)

    def resized(self, rows: Sequence[int], size: int) -> Tensor:
        images = as_float(self._read(rows), torch.float32)
        if images.shape[2] != size:
            images = F.interpolate(images, size, mode="bilinear", antialias=True)
        return images

    def digests(self) -> Pixels:
        digests = (digest_of(self._read_one(row)) for row in range(len(self)))
        return np.fromiter(digests, np.int64)

    def fingerprints(self, rows: Sequence[int]) -> Pixels:
        return np.stack([fingerprint(self._read_one(row)) for row in rows])

    def whole(self, device: torch.device) -> Tensor:
        """Every row as it is stored. The host holds only a few at a time."""
        dtype = torch.uint8 if self.layout.as_bytes else torch.float32
        images = torch.empty(len(self), *self._shape, dtype=dtype, device=device)
        for start in range(0, len(self), _ROWS_A_COPY):
            part = images[start : start + _ROWS_A_COPY]
            part.copy_(self._read(range(start, start + len(part))))
        return images

    def _read_one(self, row: int) -> Pixels:
        return self._read([row])[0].numpy()

    def _read(self, rows: Sequence[int]) -> Tensor:
        batch = np.empty((len(rows), *self._shape), self.layout.dtype)
        # Mapping the file would be no faster, and would count all of it as this process's memory.
        with self._path.open("rb", buffering=0) as file:
            for image, row in zip(batch, rows, strict=True):
                file.seek(int(row) * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise HomelearnError(f"{self._path} is damaged. Run the same command again.")
        return torch.from_numpy(batch)


def as_float(stored: Tensor, dtype: torch.dtype) -> Tensor:
    images = stored.to(dtype)
    if stored.dtype == torch.uint8:
        images.div_(255)
    return images


def stored_pixels(item: object, preprocessing: Preprocessing, layout: Layout) -> Pixels:
    raster = decode(item, at_least=2 * layout.size, axes=preprocessing.axes)
    image = preprocessing.prepare(raster, (layout.size, layout.size))
    if layout.as_bytes:
        image = (image * 255).round().clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(image)


def whole_cache(folder: Path) -> PixelCache | None:
    """None unless it is there, and its pixels are those that were written."""
    try:
        cache = PixelCache(folder)
        with (folder / _PIXELS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return cache if digest == cache.digest else None


def cached_pixels(
    folder: Path, source: Source, preprocessing: Preprocessing, layout: Layout
) -> PixelCache:
    """The cache of the source's training images, rebuilt unless it is sure to be current."""
    indices = source.indices("train")
    stamp = source.stamp()
    key = None
    if stamp is not None:
        facts = [stamp, indices, preprocessing.channels, preprocessing.ranges, layout]
        key = hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
        cache = whole_cache(folder)
        if cache and cache.key == key:
            return cache

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    image_bytes = preprocessing.channels * layout.size**2 * layout.dtype.itemsize
    needed = len(indices) * image_bytes
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise HomelearnError(
            f"The decoded images need {needed / 1e9:.1f} GB in {folder.parent}, and the disk has "
            f"{free / 1e9:.1f} GB free. Choose another --out, or a smaller --image-size."
        )

    def stored(item: object) -> Pixels:
        return stored_pixels(item, preprocessing, layout)

    kept = []
    skipped = Skipped()
    digest = hashlib.sha256()
    with replacing(folder / _PIXELS) as partial, partial.open("wb") as file:
        for index, image in read_each(source, indices, stored, skipped):
            kept.append(index)
            digest.update(image.data)
            file.write(image.data)
    reasons = []
    for index in indices:
        reason = skipped.reasons.get(source.names[index])
        if reason is not None:
            # JSON cannot hold a file name's bytes that were never Unicode.
            reasons.append((index, ascii(reason)[1:-1]))
    contents = _Index(
        key=key,
        digest=digest.hexdigest(),
        channels=preprocessing.channels,
        layout=layout,
        kept=kept,
        skipped=reasons,
    )
    write_whole(folder / _INDEX, msgspec.json.encode(contents))
    return PixelCache(folder)
