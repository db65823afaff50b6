"""Writing a file so that a kill at any moment leaves the old one or the new one, whole."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from homelearn.errors import HomelearnError

PathLike = str | os.PathLike[str]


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


def check_output(out: PathLike | None, suffixes: Sequence[str], inputs: Iterable[Path]) -> None:
    if out is None:
        return
    if Path(out).suffix.lower() not in suffixes:
        raise HomelearnError(f"--out must end in {' or '.join(suffixes)}, and {out} does not.")
    if Path(out).exists() and any(Path(out).samefile(file) for file in inputs):
        raise HomelearnError(f"{out} is also an input, and would be lost. Choose another --out.")
