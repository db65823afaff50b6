"""Writing a file so that a kill at any moment leaves it whole."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

PARTIAL_FILES = ".*.homelearn-partial"
_PAUSES_SECONDS = (0.01, 0.04, 0.15, 0.3, 0.5, 1, 1)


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


def move_over(source: Path, target: Path) -> None:
    """Windows refuses while anything reads either, as a virus scanner does for a moment."""
    for pause in _PAUSES_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    try:
        source.replace(target)
    except PermissionError as error:
        error.strerror = f"{error.strerror}. If another program has it open, close it there"
        raise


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
        move_over(partial, real)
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
