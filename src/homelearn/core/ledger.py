"""Files that the user did not name: one is replaced only if we wrote it, and it is unchanged.

A hidden ledger in the folder holds their digests.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from homelearn.core.files import partial_path, write_whole
from homelearn.core.locks import locked
from homelearn.errors import HomelearnError

LEDGER = ".homelearn-ledger.json"
FORMAT = 1


@contextmanager
def own_files(folder: Path) -> Iterator[Path]:
    """An empty folder to write in. Afterwards its files move to `folder`: all of them, or none."""
    (staging := partial_path(folder / "files")).mkdir(parents=True)
    try:
        yield staging
        staged = {f.relative_to(staging).as_posix(): f for f in staging.rglob("*") if f.is_file()}
        with _ledger(folder) as written:
            digests = {name: _digest(file) for name, file in staged.items()}
            _check(folder, staged, written | set(digests.items()))
            _record(folder, written | set(digests.items()))
            for name, file in staged.items():
                (folder / name).parent.mkdir(exist_ok=True)
                with file.open("r+b") as content:
                    os.fsync(content.fileno())
                file.replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def check_own(folder: Path, names: Iterable[str]) -> None:
    """Refuses before long work what `own_files` would refuse after it."""
    if taken := [name for name in names if (folder / name).exists()]:
        with _ledger(folder) as written:
            _check(folder, taken, written)


def write_aside(path: Path, content: bytes, owns_unlisted: bool = False) -> Path:
    """Write to `path`, or to a numbered name beside it if that would lose the user's file."""
    with _ledger(path.parent) as written:
        digest = hashlib.sha256(content).hexdigest()
        listed = {name for name, _ in written}
        numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        while path.exists() and not (owns_unlisted and path.name not in listed):
            if path.is_file() and (path.name, _digest(path)) in written | {(path.name, digest)}:
                break
            path = next(numbered)
            owns_unlisted = False
        _record(path.parent, written | {(path.name, digest)})
        write_whole(path, content)
    return path


def _check(folder: Path, names: Iterable[str], written: set[tuple[str, str]]) -> None:
    for name in names:
        if (file := folder / name).exists() and (name, _digest(file)) not in written:
            raise HomelearnError(
                f"{file} was changed, or not written by this command, and would be lost. "
                "Move it, or choose another folder."
            )


@contextmanager
def _ledger(folder: Path) -> Iterator[set[tuple[str, str]]]:
    """The names and digests of all that was written. A damaged ledger lists nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".homelearn-ledger.lock", 60, f"Another command is writing in {folder}."):
        written = set()
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            written = {
                (name, digest)
                for name, digest in json.loads((folder / LEDGER).read_bytes())["files"]
            }
        yield written


def _record(folder: Path, written: set[tuple[str, str]]) -> None:
    """Before the files themselves, so that a kill leaves none of ours unlisted."""
    write_whole(folder / LEDGER, json.dumps({"format": FORMAT, "files": sorted(written)}))


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
