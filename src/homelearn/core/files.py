"""Writing a file so that a kill at any moment leaves it whole, and telling when it changed."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

PARTIAL_FILES = ".*.homelearn-partial"
# Some file systems keep times only this finely, so a newer file could change unnoticed.
_SETTLED_SECONDS = 2


def partial_path(target: Path) -> Path:
    """Beside `target`, under a name that no other writer has."""
    return target.with_name(
        PARTIAL_FILES.replace("*", f"{target.name[:40]}.{secrets.token_hex(8)}")
    )


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path beside `target` to write to. On success it is synced and renamed over `target`."""
    real = Path(os.path.realpath(target))
    partial = partial_path(real)
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            partial.chmod(real.stat().st_mode)
        partial.replace(real)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(target)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(target: Path, content: str | bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def file_stamp(item: object) -> str:
    """Changes when a file does. "" where that is not sure, and for what is no path."""
    if not isinstance(item, str | os.PathLike):
        return ""
    try:
        stat = os.stat(item)
    except OSError:
        return ""
    if not stat.st_ino or stat.st_ctime > time.time() - _SETTLED_SECONDS:
        return ""
    return f"{stat.st_dev} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
