"""Files that the user did not name: one is replaced only if we wrote it, and it is unchanged.

A hidden ledger in the folder holds their digests.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from homelearn.core.files import write_whole
from homelearn.core.locks import locked

FORMAT = 1
LEDGER = ".homelearn-ledger.json"
_PATIENCE_SECONDS = 60


class Ledger:
    """The name and digest of all that was written in a folder. A damaged one lists nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries: set[tuple[str, str]] = set()
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads((folder / LEDGER).read_bytes())
            self.entries = {(name, digest) for name, digest in stored["files"]}

    def lists(self, name: str) -> bool:
        return any(name == listed for listed, _ in self.entries)

    def vouches_for(self, name: str) -> bool:
        """Whether the file is as we wrote it."""
        file = self._folder / name
        return self.lists(name) and file.is_file() and (name, file_digest(file)) in self.entries

    def record(self, entries: Iterable[tuple[str, str]]) -> None:
        """Call it before the files are in place, so that a kill leaves none of them unlisted."""
        self.entries.update(entries)
        stored = {"format": FORMAT, "files": sorted(self.entries)}
        write_whole(self._folder / LEDGER, json.dumps(stored))


@contextmanager
def locked_ledger(folder: Path) -> Iterator[Ledger]:
    folder.mkdir(parents=True, exist_ok=True)
    refusal = f"Another command is writing in {folder}."
    with locked(folder / ".homelearn-ledger.lock", _PATIENCE_SECONDS, refusal):
        yield Ledger(folder)


def record_if_allowed(path: Path, digest: str) -> None:
    """For a file that the user named. In a shared folder, the ledger may be another user's."""
    with suppress(PermissionError), locked_ledger(path.parent) as ledger:
        ledger.record([(path.name, digest)])


def write_aside(path: Path, content: bytes, owns_unlisted: bool = False) -> Path:
    """Write to `path`, or to a numbered name beside it if that would lose the user's file."""
    with locked_ledger(path.parent) as ledger:

        def is_free(file: Path) -> bool:
            if not file.exists() or ledger.vouches_for(file.name):
                return True
            return file.is_file() and file.read_bytes() == content

        if not (owns_unlisted and not ledger.lists(path.name)) and not is_free(path):
            numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
            path = next(filter(is_free, numbered))
        ledger.record([(path.name, hashlib.sha256(content).hexdigest())])
        write_whole(path, content)
    return path


def file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
