"""Every member of a tar. Python's own reader takes any bad header for the end of the archive."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from homelearn.core.messages import log
from homelearn.errors import HomelearnError

# An archive ends with two blocks of zeros, and is then padded to a whole record.
_MOST_ZERO_BLOCKS = 1 + tarfile.RECORDSIZE // tarfile.BLOCKSIZE


def all_members(archive: tarfile.TarFile, path: Path) -> Iterator[tarfile.TarInfo]:
    """Also those of archives that were joined end to end."""
    zero_blocks = 0

    class CheckedInfo(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
            nonlocal zero_blocks
            try:
                return super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                kind = type(error).__name__
                if kind not in ("EOFHeaderError", "EmptyHeaderError"):
                    raise HomelearnError(
                        f"{path} is damaged or cut short, at byte {archive.offset:,} ({error})."
                    ) from error
                zero_blocks += kind == "EOFHeaderError"
                raise

    archive.tarinfo = CheckedInfo
    archive.ignore_zeros = True
    longest_gap = 0
    for member in archive:
        longest_gap = max(longest_gap, zero_blocks)
        zero_blocks = 0
        yield member
    if not zero_blocks:
        log.warning(f"{path} lacks the end of an archive. If it was cut short, files are missing.")
    elif max(longest_gap, zero_blocks) > _MOST_ZERO_BLOCKS:
        log.warning(f"{path} has a long run of zeros. If it is damaged, files are missing.")
