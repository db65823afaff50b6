"""From a source to its embeddings. An image is decoded only if the store lacks its row."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from homelearn.core.ranks import Ranks
from homelearn.data.cache import Layout, stored_pixels
from homelearn.data.images.fingerprint import FINGERPRINT, fingerprint
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import Pixels
from homelearn.data.reading import Skipped, read_batches
from homelearn.data.sources.source import Source
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.store import Store, content_key, identity_of
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, EncoderSpec, StoredEncoder

_ROWS_A_BATCH = 500

Batches = Iterator[tuple[list[int], Pixels]]


@dataclass(frozen=True)
class Embedder:
    """Gives each image a row: `read` works in several threads, and `infer` on a batch of its."""

    preprocessing: Preprocessing
    read: Callable[[object], Pixels]
    infer: Callable[[Pixels], Pixels]
    row_type: np.dtype[Any]
    batch_size: int
    open_store: Callable[[], Store] | None = None


def embedder_of(encoder: Encoder) -> Embedder:
    return _embedder(encoder.spec, lambda: encoder, encoder.batch_size)


def storing_embedder(encoder: StoredEncoder, folder: Path, role: str) -> Embedder:
    spec = encoder.spec
    plain = _embedder(spec, encoder.built, spec.batch_size(encoder.device.type != "cpu"))
    # The code of a user's own module may change while its weights do not.
    if isinstance(spec.backbone, ModuleBackbone):
        return plain
    identity = identity_of(spec, encoder.digest)
    return replace(plain, open_store=lambda: Store(folder, role, identity))


def _embedder(spec: EncoderSpec, encoder: Callable[[], Encoder], batch_size: int) -> Embedder:
    return Embedder(
        spec.preprocessing,
        spec.preprocessing.read,
        lambda images: encoder().infer(images).numpy(),
        np.dtype((np.float32, (spec.width,))),
        batch_size,
    )


def fingerprinter(preprocessing: Preprocessing, layout: Layout, folder: Path) -> Embedder:
    identity = identity_of(preprocessing, layout)
    return Embedder(
        preprocessing,
        lambda item: fingerprint(stored_pixels(item, preprocessing, layout)),
        lambda records: records,
        FINGERPRINT,
        _ROWS_A_BATCH,
        lambda: Store(folder, "fingerprints", identity),
    )


def embed_batches(
    embedder: Embedder, source: Source, indices: Sequence[int], skipped: Skipped
) -> Batches:
    """The readable images' indices and their rows, a batch at a time."""
    with ExitStack() as stack:
        store = embedder.open_store and stack.enter_context(closing(embedder.open_store()))
        # Taken before any image is read, so that a change meanwhile is noticed next time.
        stamps = dict(zip(indices, source.image_stamps(indices), strict=True)) if store else {}
        known = store.keys(sorted(filter(None, stamps.values()))) if store else {}
        keys = {index: known[stamp] for index, stamp in stamps.items() if stamp in known}

        def computed(wanted: Sequence[int]) -> Iterator[tuple[int, bytes]]:
            return _computed(embedder, store, source, wanted, stamps, skipped)

        def recalled() -> Iterator[tuple[int, bytes]]:
            pairs = iter(keys.items())
            while store and (some := dict(islice(pairs, _ROWS_A_BATCH))):
                stored = store.rows(list(some.values()))
                lost = [index for index, key in some.items() if key not in stored]
                rows = {i: stored.get(key) for i, key in some.items()} | dict(computed(lost))
                yield from ((index, row) for index, row in rows.items() if row)

        skipped.expect(len(indices))
        rows = heapq.merge(recalled(), computed([i for i in indices if i not in keys]))
        while batch := dict(islice(rows, _ROWS_A_BATCH)):
            yield list(batch), np.frombuffer(bytearray().join(batch.values()), embedder.row_type)


def shared_batches(embedder: Embedder, source: Source, ranks: Ranks, skipped: Skipped) -> Batches:
    """Of all the images, in order. Each process embeds a share, and gets every row."""
    if ranks.count == 1:
        yield from embed_batches(embedder, source, range(len(source)), skipped)
        return
    skipped.expect(len(source))
    # Shares of whole batches give the very rows that one process would.
    share = embedder.batch_size * -(-_ROWS_A_BATCH // embedder.batch_size)
    for start in range(0, len(source), share * ranks.count):
        indices = range(len(source))[start + share * ranks.rank :][:share]
        for batches in ranks.from_all(list(embed_batches(embedder, source, indices, skipped))):
            yield from batches


def embed_all(
    embedder: Embedder, source: Source, indices: Sequence[int], skipped: Skipped
) -> Embeddings:
    batches = embed_batches(embedder, source, indices, skipped)
    return collected(batches, source, len(indices), embedder.row_type)


def collected(batches: Batches, source: Source, most: int, row_type: np.dtype[Any]) -> Embeddings:
    table = np.empty(most, row_type)
    kept = list[int]()
    for batch, rows in batches:
        table[len(kept) : len(kept) + len(batch)] = rows
        kept += batch
    return Embeddings.of(source, kept, table[: len(kept)])


def _computed(
    embedder: Embedder,
    store: Store | None,
    source: Source,
    indices: Sequence[int],
    stamps: Mapping[int, str],
    skipped: Skipped,
) -> Iterator[tuple[int, bytes]]:
    def row_or_image(item: object) -> tuple[bytes, bytes | Pixels]:
        if store is None:
            return b"", embedder.read(item)
        key = content_key(item, embedder.preprocessing.axes)
        return key, store.rows([key]).get(key) or embedder.read(item)

    if not indices:
        return
    for kept, results in read_batches(source, indices, row_or_image, skipped, embedder.batch_size):
        keys, rows = zip(*results, strict=True)
        missing = [position for position, row in enumerate(rows) if not isinstance(row, bytes)]
        inferred = (
            embedder.infer(np.stack([rows[position] for position in missing])) if missing else ()
        )
        new = {position: row.tobytes() for position, row in zip(missing, inferred, strict=True)}
        if store:
            known = {stamps[i]: key for i, key in zip(kept, keys, strict=True) if stamps[i]}
            store.add({keys[position]: row for position, row in new.items()}, known)
        for position, index in enumerate(kept):
            yield index, new.get(position, rows[position])
