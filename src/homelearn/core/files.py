"""Writing a file so that a kill at any moment leaves it whole."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

PARTIAL_FILES = ".*.homelearn-partial"


def partial_path(target: Path) -> Path:
    """Beside `target`, under a name that no other writer has."""
    unique = f"{target.name[:40]}.{os.urandom(8).hex()}"
    return target.with_name(PARTIAL_FILES.replace("*", unique))


def drop_partial_files(folder: Path, seconds: float) -> None:
    """Those that a kill left. One that is younger than `seconds` may be another command's."""
    for path in folder.glob(PARTIAL_FILES):
        with suppress(OSError):
            if path.stat().st_mtime >= time.time() - seconds:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path beside `target` to write to. On success it is synced and renamed over `target`."""
    real = Path(os.path.realpath(target))
    partial = partial_path(real)
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        sync(partial)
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
