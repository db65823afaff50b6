"""From a source to its embeddings. An image is decoded once, and only if a store lacks its row."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from homelearn.data.images.decode import Pixels, decode
from homelearn.data.reading import Skipped, read_batches
from homelearn.data.sources.source import Source
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.store import Rows, Store, content_key
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder


@dataclass(frozen=True)
class Embedder:
    encoder: Encoder
    store_folder: Path | None = None
    role: str = "trained"

    def open_store(self) -> Store | None:
        # The code of a user's own module may change while its weights do not.
        if self.store_folder is None or isinstance(self.encoder.spec.backbone, ModuleBackbone):
            return None
        return Store(self.store_folder, self.role, self.encoder)


def embed_batches(
    embedders: Sequence[Embedder], source: Source, indices: Sequence[int], skipped: Skipped
) -> Iterator[tuple[list[int], list[Rows]]]:
    """The readable images' indices, and their rows from each encoder, a batch at a time."""
    encoders, stores = [each.encoder for each in embedders], [e.open_store() for e in embedders]

    def rows_or_images(item: object) -> tuple[bytes, list[Pixels]]:
        key = content_key(item) if any(stores) else b""
        rows = [store.get(key) if store else None for store in stores]
        pixels = decode(item) if any(row is None for row in rows) else np.empty(0)
        pairs = zip(encoders, rows, strict=True)
        return key, [e.preprocessing.prepare(pixels) if row is None else row for e, row in pairs]

    with ExitStack() as stack:
        for store in filter(None, stores):
            stack.enter_context(closing(store))
        size = encoders[0].batch_size
        for kept, found in read_batches(source, indices, rows_or_images, skipped, size):
            keys, columns = [key for key, _ in found], zip(*(own for _, own in found), strict=True)
            triples = zip(encoders, stores, columns, strict=True)
            yield kept, [_completed(*triple, keys) for triple in triples]


def _completed(
    encoder: Encoder, store: Store | None, found: Sequence[Pixels], keys: Sequence[bytes]
) -> Rows:
    """`found` holds stored rows, and prepared images where there were none."""
    rows = list(found)
    if new := [place for place, each in enumerate(found) if each.ndim > 1]:
        computed = encoder.infer(np.stack([found[place] for place in new])).numpy()
        if store:
            store.add([keys[place] for place in new], computed)
        for place, row in zip(new, computed, strict=True):
            rows[place] = row
    return np.stack(rows)


def embed_all(
    embedders: Sequence[Embedder], source: Source, indices: Sequence[int], skipped: Skipped
) -> list[Embeddings]:
    tables = [np.empty((len(indices), each.encoder.spec.width), np.float32) for each in embedders]
    kept: list[int] = []
    for batch, rows in embed_batches(embedders, source, indices, skipped):
        for table, own in zip(tables, rows, strict=True):
            table[len(kept) : len(kept) + len(batch)] = own
        kept += batch
    return [Embeddings.of(source, kept, table[: len(kept)]) for table in tables]
