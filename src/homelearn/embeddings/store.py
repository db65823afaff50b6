"""The store: an image goes through an encoder once, whichever command asks.

Rows are found by the content of the image, in a database that is named after all that the encoder
is. So nothing is ever stale, and files may move. It is only a cache, and no fault of it is fatal.
"""

import hashlib
import io
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import msgspec

from homelearn.core.messages import log
from homelearn.data.images.decode import as_unreadable, decode, decoder_identity, is_file, opened
from homelearn.data.images.ome import files_of
from homelearn.data.options import Axes

FORMAT = 3
_TABLES = """
CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, crc INTEGER, row BLOB);
CREATE TABLE IF NOT EXISTS files (stamp TEXT PRIMARY KEY, key BLOB) WITHOUT ROWID;
"""
# The last is that of a table or a column that is not there.
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_KEYS_A_QUERY = 500


def identity_of(*facts: object) -> str:
    """Of all that rows depend on: these facts, and the decoder."""
    return hashlib.sha256(msgspec.json.encode([*facts, decoder_identity()])).hexdigest()


def content_key(item: object, axes: Axes) -> bytes:
    """Of a file's bytes, or of an image's pixels."""
    if is_file(item) and not files_of(item):
        with as_unreadable(), opened(item) as file:
            return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").digest()
    raster = decode(item, axes=axes)
    facts = str(
        (raster.samples.dtype, raster.samples.shape, raster.marks_alpha, raster.is_in_units)
    )
    return hashlib.sha256(facts.encode() + raster.samples.tobytes()).digest()


class Store:
    """Several threads and processes may share one."""

    def __init__(self, folder: Path, role: str, identity: str) -> None:
        """What another identity left under this `role` is removed."""
        self._file = folder / f"{role}-{FORMAT}-{identity[:16]}.sqlite"
        self._lock = threading.Lock()
        self._takes_rows = True
        self._database: sqlite3.Connection | None = None
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            for stale in set(folder.glob(f"{role}-*.sqlite")) - {self._file}:
                stale.unlink()
        with self._guarded():
            self._connect()

    def rows(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        query = "SELECT CAST(key AS BLOB), crc, CAST(row AS BLOB) FROM rows WHERE key"
        records = self._select(query, keys)
        return {key: row for key, crc, row in records if key and row and crc == _crc(key, row)}

    def keys(self, stamps: Sequence[str]) -> dict[str, bytes]:
        return dict(self._select("SELECT stamp, key FROM files WHERE stamp", stamps))

    def add(self, rows: dict[bytes, bytes], keys: dict[str, bytes]) -> None:
        records = [(key, _crc(key, row), row) for key, row in rows.items()]
        with self._guarded():
            if self._database and self._takes_rows and (rows or keys):
                with self._database:
                    self._database.executemany("REPLACE INTO rows VALUES (?, ?, ?)", records)
                    self._database.executemany("REPLACE INTO files VALUES (?, ?)", keys.items())

    def remembered(self, stamp: str, compute: Callable[[], bytes]) -> bytes:
        """What was computed of a file when it had this stamp."""
        key = stamp.encode()
        row = self.rows([key]).get(key)
        if not row:
            row = compute()
            self.add({key: row}, {})
        return row

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def _select(self, query: str, values: Sequence[object]) -> list[Any]:
        records = []
        with self._guarded():
            if self._database:
                for start in range(0, len(values), _KEYS_A_QUERY):
                    some = values[start : start + _KEYS_A_QUERY]
                    marks = ",".join("?" * len(some))
                    records += self._database.execute(f"{query} IN ({marks})", some).fetchall()
        return records

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._file, timeout=60, check_same_thread=False)
        # A row fills most of a page of the usual size, and the rest would be wasted.
        self._database.execute("PRAGMA page_size = 32768")
        self._database.execute("PRAGMA cache_size = -65536")
        # After a power cut, the checksums find what was lost.
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.executescript(_TABLES)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, UnicodeError) as error:
                self._recover(error)

    def _recover(self, error: Exception) -> None:
        # An error without a code is Python's own, about text that is no longer UTF-8.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
        if self._database and code & 0xFF in _DAMAGED:
            log.warning(f"{self._file} is damaged. Its embeddings are computed again.")
            self._database.close()
            self._database = None
            with suppress(OSError, sqlite3.Error):
                self._file.unlink()
                self._connect()
        elif self._takes_rows:
            log.warning(f"New embeddings cannot be stored in {self._file.parent}: {error}.")
            self._takes_rows = False


def _crc(key: bytes, row: bytes) -> int:
    """Of the key too, as a damaged index can lead it to another's row."""
    return zlib.crc32(row, zlib.crc32(key))
