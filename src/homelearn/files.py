"""Writing a file so that a kill at any moment leaves the old one or the new one, whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from homelearn.errors import HomelearnError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path beside `target` to write to. On success it is synced and renamed over `target`."""
    partial = target.with_name(f".{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(target)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_whole(target: Path, content: str | bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_overwriting(target: Path, inputs: Iterable[Path]) -> None:
    if target.exists() and any(target.samefile(file) for file in inputs):
        raise HomelearnError(f"{target} is also an input, and would be lost. Choose another --out.")
