"""OME-TIFF images whose planes lie in several files."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from homelearn.core.stamps import file_stamp, settled_stamp

_ENDING = re.compile(r"\.ome\.(tiff?|tf[28]|btf)$", re.IGNORECASE)
_COMPANION = ".ome"


def companion_description(tiff: tifffile.TiffFile) -> str | None:
    """A file may hold only its planes, and leave their description to a text file beside it."""
    if "BinaryOnly" not in (tiff.ome_metadata or ""):
        return None
    pointer = ElementTree.fromstring(tiff.ome_metadata or "").find("{*}BinaryOnly")
    name = "" if pointer is None else pointer.get("MetadataFile", "")
    path = os.path.join(tiff.filehandle.dirname, name)
    return _description(path) if name.lower().endswith(_COMPANION) else None


def files_of(item: object) -> list[str]:
    """The paths of all the files of the image at `item`, the first plane's first, if several."""
    if not isinstance(item, str | os.PathLike) or not _ENDING.search(str(item)):
        return []
    with suppress(OSError):
        folder = os.path.dirname(item)
        names = _names_of_files(str(item), file_stamp(os.stat(item)))
        return [os.path.join(folder, name) for name in names]
    return []


def image_stamp(item: object) -> str:
    """`settled_stamp`, of all its files."""
    stamps = [settled_stamp(file) for file in files_of(item)] or [settled_stamp(item)]
    return " ".join(stamps) if all(stamps) else ""


def later_parts(paths: Sequence[object]) -> list[bool]:
    """Whether each file only adds planes to an image that another of them begins."""
    given = set(paths)
    return [bool(given.intersection(files_of(path)[:1]) - {path}) for path in paths]


@lru_cache(maxsize=1024)
def _names_of_files(path: str, stamp: str) -> list[str]:
    """A damaged file has none, and is named when it is decoded."""
    with suppress(Exception):
        root = ElementTree.fromstring(_description(path))
        own = root.get("UUID")
        pointer = root.find("{*}BinaryOnly")
        if pointer is not None:
            master = os.path.join(os.path.dirname(path), pointer.get("MetadataFile", ""))
            root = ElementTree.fromstring(_description(master))
        for image in root.iterfind("{*}Image"):
            planes = image.findall(".//{*}TiffData/{*}UUID")
            names = {uuid.text: uuid.get("FileName", "") for uuid in planes}
            if own in names and len(names) > 1:
                return list((names | {own: os.path.basename(path)}).values())
    return []


def _description(path: str) -> str:
    if path.lower().endswith(_COMPANION):
        return Path(path).read_text("utf-8")
    with tifffile.TiffFile(path) as tiff:
        return tiff.ome_metadata or ""
