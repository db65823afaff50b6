"""From a source to its embeddings. Each image is decoded once, however many encoders take it."""

from collections.abc import Iterator, Sequence

import numpy as np

from homelearn.data.images.decode import Pixels, decode
from homelearn.data.reading import Skipped, read_batches
from homelearn.data.sources.source import Source
from homelearn.embeddings.rows import Embeddings
from homelearn.models.encoder import Encoder


def embed_batches(
    encoders: Sequence[Encoder], source: Source, indices: Sequence[int], skipped: Skipped
) -> Iterator[tuple[list[int], list[Pixels]]]:
    """The readable images' indices, and their rows from each encoder, a batch at a time."""

    def prepared(item: object) -> list[Pixels]:
        pixels = decode(item)
        return [encoder.preprocessing.prepare(pixels) for encoder in encoders]

    for kept, images in read_batches(source, indices, prepared, skipped, encoders[0].batch_size):
        inputs = zip(encoders, zip(*images, strict=True), strict=True)
        yield kept, [encoder.infer(np.stack(own)).numpy() for encoder, own in inputs]


def embed_all(
    encoders: Sequence[Encoder], source: Source, indices: Sequence[int], skipped: Skipped
) -> list[Embeddings]:
    tables = [np.empty((len(indices), each.spec.width), np.float32) for each in encoders]
    kept: list[int] = []
    for batch, rows in embed_batches(encoders, source, indices, skipped):
        for table, own in zip(tables, rows, strict=True):
            table[len(kept) : len(kept) + len(batch)] = own
        kept += batch
    return [Embeddings.of(source, kept, table[: len(kept)]) for table in tables]
