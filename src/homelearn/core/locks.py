"""Keeping two processes out of one folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from homelearn.errors import HomelearnError

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
# A lock file holds nothing, and all who may write in its folder must be able to take it.
_FOR_EVERYONE = 0o666


@contextmanager
def locked(file: Path, patience: float, refusal: str) -> Iterator[None]:
    """The system frees the lock when a process dies. Some network file systems have no locks."""
    marker = file.with_name(f"{file.name}.held")
    lock: filelock.BaseFileLock = filelock.FileLock(file, timeout=patience, mode=_FOR_EVERYONE)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            refusal += f" If that is not so, delete {marker}."
            lock = filelock.SoftFileLock(marker, timeout=patience)
            lock.acquire()
    except filelock.Timeout as error:
        raise HomelearnError(refusal) from error
    try:
        yield
    finally:
        lock.release()
