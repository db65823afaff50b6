"""The arrays of .npy and .npz files, mapped and not loaded wherever they lie uncompressed."""

import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, struct.error)


def numpy_arrays(path: Path) -> dict[str, Callable[[], NDArray[Any]]]:
    """A function that gives each array, by name. That of a .npy file is ""."""
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": lambda: loaded}
    with loaded:
        members = loaded.zip.infolist()
    return {m.filename.removesuffix(".npy"): partial(_member, path, m) for m in members}


def _member(path: Path, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as file:
            file.seek(member.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            if np.lib.format.read_magic(file) == (1, 0):
                shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
                if not dtype.hasobject and all(shape):
                    return np.memmap(
                        path, dtype, "r", file.tell(), shape, "F" if by_column else "C"
                    )
    with np.load(path, allow_pickle=False) as archive:
        array: NDArray[Any] = archive[member.filename]
    return array
