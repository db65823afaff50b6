"""A search index on disk. It is a cache: one that is stale or damaged is built again."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from homelearn.core.files import replacing
from homelearn.core.messages import log
from homelearn.tasks.index import Index
from homelearn.tasks.unit_rows import UnitRows

FORMAT = 1


def stored_index(rows: UnitRows, file: Path | None, stamp: str) -> Index:
    """`stamp` changes when the rows do. Without one, their checksum serves."""
    stamp = stamp or str(zlib.crc32(np.ascontiguousarray(rows.rows).data))

    def first_line(content: np.ndarray) -> bytes:
        return f"homelearn index {FORMAT} {len(rows)} {stamp} {zlib.crc32(content.data)}\n".encode()

    with suppress(OSError):
        if file:
            with file.open("rb") as stored:
                line = stored.readline(1000)
                content = np.frombuffer(stored.read(), np.uint8)
            if line == first_line(content):
                return Index.from_bytes(rows, content)
    log.info(f"Building an index of {len(rows):,} embeddings.")
    index = Index.build(rows)
    try:
        if file:
            with replacing(file) as partial, partial.open("wb") as new:
                new.writelines([first_line(content := index.to_bytes()), content.data])
    except OSError as error:
        log.warning(f"The index cannot be stored in {file}: {error.strerror}.")
    return index
