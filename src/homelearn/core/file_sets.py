"""Files that belong together, replaced all or nothing in a folder that may hold others too.

The new files are written in a hidden folder. One rename of that folder commits them, and they then
move into place. After a kill between the two, readers take them from there, and the next writer
completes the move.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from homelearn.core.files import drop_partial_files, move_over, partial_path, sync
from homelearn.core.ledger import LEDGER, Ledger, file_digest, locked_ledger
from homelearn.errors import HomelearnError

_COMMITTED = ".homelearn-committed"
# No saving takes so long.
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def saving_set(folder: Path) -> Iterator[Path]:
    """An empty folder to write in. Afterwards its files are in `folder`: all of them, or none."""
    drop_partial_files(folder, _ABANDONED_SECONDS)
    staging = partial_path(folder / "files")
    staging.mkdir(parents=True)
    try:
        yield staging
        digests = {name: file_digest(staging / name) for name in _names_in(staging)}
        for name in digests:
            sync(staging / name)
        with locked_ledger(folder) as ledger:
            _complete_move(folder)
            # A file of the user's that equals the new one loses nothing.
            ledger.entries.update(digests.items())
            _check(folder, digests, ledger)
            ledger.record(digests.items())
            try:
                move_over(staging, folder / _COMMITTED)
                _complete_move(folder)
            except KeyboardInterrupt:
                # Other programs read these files too, and know nothing of the hidden folder.
                _complete_move(folder)
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuses before long work what `saving_set` would refuse after it."""
    for file in filter(Path.is_file, [folder, *folder.parents]):
        raise HomelearnError(f"{file} is a file, where a folder is needed.")
    if folder.exists() and not os.access(folder, os.W_OK):
        raise HomelearnError(f"{folder} is read-only. Choose another folder.")
    _check(folder, names, Ledger(folder))


def read_set(folder: Path, names: Iterable[str]) -> dict[str, bytes]:
    """The files of one saving, never some of one and some of the next."""
    with ExitStack() as stack:
        if (folder / LEDGER).exists():
            # Those who cannot take the lock can still read, and the digests would show a mix.
            with suppress(OSError):
                stack.enter_context(locked_ledger(folder))
        return {name: newest(folder, name).read_bytes() for name in names}


def newest(folder: Path, name: str) -> Path:
    waiting = folder / _COMMITTED / name
    return waiting if waiting.exists() else folder / name


def _complete_move(folder: Path) -> None:
    committed = folder / _COMMITTED
    if not committed.exists():
        return
    for name in _names_in(committed):
        (folder / name).parent.mkdir(exist_ok=True)
        move_over(committed / name, folder / name)
    shutil.rmtree(committed)


def _check(folder: Path, names: Iterable[str], ledger: Ledger) -> None:
    for name in names:
        if (folder / name).exists() and not ledger.vouches_for(name):
            raise HomelearnError(
                f"{folder / name} was changed, or not written by this command, and would be lost. "
                "Move it, or choose another folder."
            )


def _names_in(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(file.relative_to(folder).as_posix() for file in files)
