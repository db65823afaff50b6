"""A search index on disk. It is a cache: one that is stale or damaged is built again."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from homelearn.core.files import replacing
from homelearn.core.messages import log
from homelearn.tasks.index import Index
from homelearn.tasks.unit_rows import UnitRows

FORMAT = 1
_LONGEST_HEADING = 1000


def stored_index(rows: UnitRows, file: Path | None, stamp: str) -> Index:
    """`stamp` changes when the rows do. Without one, their checksum serves."""
    import faiss

    stamp = stamp or str(zlib.crc32(np.ascontiguousarray(rows.rows).data))

    def heading(content: NDArray[np.uint8]) -> bytes:
        return f"homelearn index {FORMAT} {len(rows)} {stamp} {zlib.crc32(content.data)}\n".encode()

    if file:
        with suppress(OSError), file.open("rb") as stored:
            first_line = stored.readline(_LONGEST_HEADING)
            content = np.frombuffer(stored.read(), np.uint8)
            if first_line == heading(content):
                return Index(rows, faiss.deserialize_index(content))
    log.info(f"Building an index of {len(rows):,} embeddings.")
    index = Index.build(rows)
    if file:
        content = faiss.serialize_index(index.lists)
        try:
            with replacing(file) as partial, partial.open("wb") as new:
                new.writelines([heading(content), content.data])
        except OSError as error:
            log.warning(f"The index cannot be stored in {file}: {error.strerror}.")
    return index
