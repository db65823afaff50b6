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
    has_hole = False
    for member in archive:
        is_joint = zero_blocks <= _MOST_ZERO_BLOCKS and not member.offset % tarfile.RECORDSIZE
        has_hole |= zero_blocks not in (0, 2) and not is_joint
        zero_blocks = 0
        yield member
    if not zero_blocks:
        log.warning(f"{path} lacks the end of an archive. If it was cut short, files are missing.")
    elif has_hole or zero_blocks > _MOST_ZERO_BLOCKS:
        log.warning(f"{path} has a long run of zeros. If it is damaged, files are missing.")
