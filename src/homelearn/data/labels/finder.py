"""Finding images by a path as it was written: here, on another machine, or by a labelling tool."""

import os
import posixpath
import re
import sys
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

Parts = tuple[str, ...]

_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]|[a-z][a-z0-9+]+://")
_ADDRESS = re.compile(r"(https?|file)://(?P<path>[^?]*)")
# Label Studio serves files from a folder, or keeps uploads under a random prefix.
_LOCAL_FILE = re.compile(r"/data/local-files/?\?d=(?P<path>.*)")
_UPLOAD = re.compile(r"(^|/)upload/(\d+/)?(?P<file>[0-9a-f]{8}-(?P<original>[^/]+))\Z")


class Move(NamedTuple):
    """A written path and an image's path end alike. These are their starts, which differ."""

    written: Parts
    actual: Parts


class Ending(NamedTuple):
    names: list[str]
    move: Move | None = None
    """None where the written path is the end of the images' own."""


def is_absolute(cell: str) -> bool:
    """On any system."""
    return bool(_ABSOLUTE.match(cell.strip()))


def plain_path(cell: str) -> str:
    """With forward slashes, and without what an address adds."""
    path = cell.strip()
    address = _LOCAL_FILE.search(path) or _ADDRESS.match(path)
    if address:
        path = unquote(address["path"])
    return posixpath.normpath(path.replace("\\", "/"))


class ImageFinder:
    def __init__(self, names: Sequence[str], root: Path | None, stand_in: str = "") -> None:
        """`root` is the folder that the names lead from. Without one, `stand_in` is its name."""
        self._names = names
        self._name_set = set(names)
        self.root = root
        folders = () if root is None else (Path(os.path.abspath(root)), root.resolve())
        self._prefixes = [folder.as_posix().rstrip("/") + "/" for folder in folders]
        self.root_parts = _folded_parts(self._prefixes[0] if root else stand_in)
        self._endings_by_file: dict[str, dict[Parts, list[str]]] = {}

    def exact(self, cell: str, folder: str = "") -> str | None:
        """The image at this very path from `folder`, which lies in the root."""
        for path in (cell, cell.removeprefix("./")):
            if folder + path in self._name_set:
                return folder + path
        return self._under_root(posixpath.normpath(posixpath.join(folder, plain_path(cell))))

    def name_of(self, file: str) -> str | None:
        """The image that is this file, however it is reached."""
        if self.root is None:
            return None
        name = self._under_root(Path(os.path.abspath(file)).as_posix())
        return name or self._by_real_path.get(os.path.realpath(file))

    def by_ending(self, cell: str, folder: str = "") -> Ending:
        """The images in `folder` that share most of the path's end, in any case.

        The file's suffix may be left out.
        """
        path = self._before_upload(plain_path(cell))
        parts = _folded_parts(path)
        endings = self._endings(parts[-1]) if parts else {}
        for start in range(len(parts)):
            names = _starting_with(folder, endings.get(parts[start:], []))
            if names:
                same_case = [name for name in names if _composed(name).endswith(_composed(path))]
                names = same_case or names
                return Ending(names, _move(parts, self.root_parts + _folded_parts(names[0])))
        return Ending([])

    def _under_root(self, path: str) -> str | None:
        for prefix in ("", *self._prefixes):
            if path.startswith(prefix) and path[len(prefix) :] in self._name_set:
                return path[len(prefix) :]
        return None

    def _before_upload(self, path: str) -> str:
        upload = _UPLOAD.search(path)
        if not upload:
            return path
        for file in (upload["file"], upload["original"], unquote(upload["original"])):
            if _folded(file) in self._by_file:
                return file
        return self._by_upload_name.get(unquote(upload["original"]), path)

    def _endings(self, file: str) -> dict[Parts, list[str]]:
        """The images of this file name, under every end of their paths."""
        if file not in self._endings_by_file:
            endings = defaultdict(list)
            for name in sorted(self._by_file.get(file, ())):
                parts = (*_folded_parts(name)[:-1], file)
                for start in range(len(parts)):
                    endings[parts[start:]].append(name)
            self._endings_by_file[file] = endings
        return self._endings_by_file[file]

    @cached_property
    def _by_file(self) -> dict[str, list[str]]:
        by_file = defaultdict(list)
        for name in self._names:
            file = _folded(name.rpartition("/")[2])
            by_file[file].append(name)
            stem = file.rpartition(".")[0]
            if stem:
                by_file[stem].append(name)
        return by_file

    @cached_property
    def _by_upload_name(self) -> dict[str, str]:
        """Label Studio's server turns spaces into underscores, and drops most signs."""
        files = defaultdict(set)
        for name in self._names:
            file = name.rpartition("/")[2]
            files[re.sub(r"[^-\w.]", "", file.strip().replace(" ", "_"))].add(file)
        return {cleaned: alike.pop() for cleaned, alike in files.items() if len(alike) == 1}

    @cached_property
    def _by_real_path(self) -> dict[str, str]:
        assert self.root is not None
        return dict(zip(real_paths(self.root, self._names), self._names, strict=True))


def real_paths(root: Path, names: Sequence[str]) -> list[str]:
    """As `os.path.realpath` gives them, but each folder is resolved only once."""
    real_folders: dict[str, str] = {}
    paths = []
    for name in names:
        folder, file = os.path.split(os.path.join(root, name))
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder)
        path = os.path.join(real_folders[folder], file)
        paths.append(os.path.realpath(path) if os.path.islink(path) else path)
    return paths


def _starting_with(start: str, names: list[str]) -> list[str]:
    """Of sorted names."""
    first = bisect_left(names, start)
    return names[first : bisect_left(names, start + chr(sys.maxunicode), first)]


def _move(written: Parts, actual: Parts) -> Move | None:
    # The files' names are known to match, though one may lack its suffix.
    shared = 1
    while shared < min(len(written), len(actual)) and written[-shared - 1] == actual[-shared - 1]:
        shared += 1
    return Move(written[:-shared], actual[:-shared]) if shared < len(written) else None


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(text: str) -> str:
    return _composed(text).casefold().strip()


def _folded_parts(path: str) -> Parts:
    return tuple(_folded(part) for part in path.split("/") if part not in ("", "."))
