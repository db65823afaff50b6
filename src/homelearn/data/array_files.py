"""The arrays of .npy and .npz files, mapped and not loaded wherever they lie uncompressed."""

import mmap
import os
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, struct.error)
_MOST_MAPPED_BYTES = 2**29
# In a zip member's header. The lengths are those of the name and the extra field, which follow.
_LENGTHS_OFFSET = 26


def numpy_arrays(path: Path) -> dict[str, Callable[[], NDArray[Any]]]:
    """A function that gives each array, by name. That of a .npy file is ""."""
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": lambda: loaded}
    with loaded:
        members = loaded.zip.infolist()
    return {
        member.filename.removesuffix(".npy"): partial(_member, path, member) for member in members
    }


def seek_zip_member(file: IO[bytes], member: zipfile.ZipInfo) -> None:
    """Move past the member's header, to its first stored byte."""
    file.seek(member.header_offset + _LENGTHS_OFFSET)
    name_length, extra_length = struct.unpack("<HH", file.read(4))
    file.seek(name_length + extra_length, os.SEEK_CUR)


def take_rows(rows: NDArray[Any], indices: Any) -> NDArray[Any]:
    """`rows[indices]`, after which a large mapped file's pages are given back.

    Until then they count as this process's memory. The system maps far more than the row that is
    asked for, so a few scattered rows can map all.
    """
    base: Any = rows
    while isinstance(base, np.ndarray):
        base = base.base
    is_mapped = isinstance(base, mmap.mmap) and not rows.flags.writeable
    if not (is_mapped and rows.nbytes > _MOST_MAPPED_BYTES and hasattr(mmap, "MADV_DONTNEED")):
        return np.asarray(rows[indices])
    if isinstance(indices, slice):
        indices = np.arange(*indices.indices(len(rows)))
    indices = np.asarray(indices) % len(rows)
    taken = np.empty((*indices.shape, rows.shape[1]), rows.dtype)
    regions = indices * rows[0].nbytes // _MOST_MAPPED_BYTES
    for region in np.unique(regions):
        taken[regions == region] = rows[indices[regions == region]]
        base.madvise(mmap.MADV_DONTNEED)
    return taken


def _member(path: Path, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as file:
            seek_zip_member(file, member)
            if np.lib.format.read_magic(file) == (1, 0):
                shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
                is_mappable = not dtype.hasobject and 0 not in shape
                if is_mappable:
                    order: Literal["C", "F"] = "F" if by_column else "C"
                    return np.memmap(path, dtype, "r", offset=file.tell(), shape=shape, order=order)
    with np.load(path, allow_pickle=False) as archive:
        array: NDArray[Any] = archive[member.filename]
    return array
