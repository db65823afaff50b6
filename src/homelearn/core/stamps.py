"""Telling that a file has changed, without reading it.

A stamp includes the change time, which also moves when a tool restores the modification time.
"""

import hashlib
import os
import time
from collections.abc import Iterable

from homelearn.core.files import PathLike

# Some file systems keep times only this finely, so a newer file could change unnoticed.
_SETTLED_SECONDS = 2


def file_stamp(stat: os.stat_result) -> str:
    return f"{stat.st_dev} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def settled_stamp(item: object) -> str:
    """A file's stamp, or "" where a change might not show in it, and for what is no path."""
    if not isinstance(item, str | os.PathLike):
        return ""
    try:
        stat = os.stat(item)
    except OSError:
        return ""
    is_settled = stat.st_ctime <= time.time() - _SETTLED_SECONDS
    # exFAT and some mounts deal inode numbers anew, so another file could have had the same.
    return f"{file_stamp(stat)} {os.path.abspath(item)!a}" if is_settled else ""


def listing_stamp(files: Iterable[PathLike], heading: str) -> str:
    """One for many files. A run stores it, so it has no device numbers, which mounts deal anew."""
    digest = hashlib.sha256(heading.encode())
    for file in files:
        try:
            stat = os.stat(file)
            facts: object = (str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        except OSError:
            facts = str(file)
        digest.update(ascii(facts).encode())
    return digest.hexdigest()
