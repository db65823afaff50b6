"""The store: an image goes through an encoder once, whichever command asks.

Rows are found by the content of the image, in a database that is named after all that the encoder
is. So nothing is ever stale, and files may move. It is only a cache, and no fault of it is fatal.
"""

import hashlib
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from homelearn.core.messages import log
from homelearn.data.images.decode import UnreadableImage, decode
from homelearn.models.encoder import Encoder

FORMAT = 1
_TABLE = "CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, crc INTEGER, row BLOB)"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Rows = NDArray[np.float32]


def content_key(item: object) -> bytes:
    """Of a file's bytes, or of an image's pixels."""
    if isinstance(item, str | os.PathLike):
        try:
            with open(item, "rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise UnreadableImage(error.strerror) from error
    if not isinstance(item, bytes):
        pixels = decode(item)
        item = f"{pixels.dtype} {pixels.shape}".encode() + pixels.tobytes()
    return hashlib.sha256(item).digest()


class Store:
    """Several threads and processes may share one."""

    def __init__(self, folder: Path, role: str, encoder: Encoder) -> None:
        """What earlier weights left under this `role` is removed."""
        digest = hashlib.sha256(msgspec.json.encode(encoder.spec))
        for weight in encoder.weights().values():
            digest.update(weight.cpu().reshape(-1).view(torch.uint8).numpy().data)
        self._file = folder / f"{role}-{FORMAT}-{digest.hexdigest()[:16]}.sqlite"
        self._lock, self._takes_rows = threading.Lock(), True
        self._database: sqlite3.Connection | None = None
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            for stale in set(folder.glob(f"{role}-*.sqlite")) - {self._file}:
                stale.unlink()
        with self._guarded():
            self._connect()

    def get(self, key: bytes) -> Rows | None:
        with self._guarded():
            query = "SELECT crc, CAST(row AS BLOB) FROM rows WHERE key = ?"
            found = self._database and self._database.execute(query, (key,)).fetchone()
            if found and found[0] == zlib.crc32(found[1] or b""):
                return np.frombuffer(found[1], np.float32)
        return None

    def add(self, keys: Sequence[bytes], rows: Rows) -> None:
        records = [(k, zlib.crc32(r), r) for k, r in zip(keys, map(bytes, rows), strict=True)]
        with self._guarded():
            if self._database and self._takes_rows:
                with self._database:
                    self._database.executemany("REPLACE INTO rows VALUES (?, ?, ?)", records)

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._file, timeout=60, check_same_thread=False)
        # A row fills most of a page of the usual size, and the rest would be wasted.
        self._database.execute("PRAGMA page_size = 32768")
        # After a power cut, the checksums find what was lost.
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute(_TABLE)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                self._recover(error)

    def _recover(self, error: sqlite3.Error) -> None:
        if self._database and getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
            log.warning(f"{self._file} is damaged. Its embeddings are computed again.")
            self._database.close()
            self._database = None
            with suppress(OSError, sqlite3.Error):
                self._file.unlink()
                self._connect()
        elif self._takes_rows:
            log.warning(f"New embeddings cannot be stored in {self._file.parent}: {error}.")
            self._takes_rows = False
