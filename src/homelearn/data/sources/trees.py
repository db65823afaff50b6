"""Named files, in a folder or in archives. An archive is read in place, and never unpacked."""

import os
import posixpath
import re
import struct
import tarfile
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from lzma import LZMAError
from pathlib import Path

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.array_files import seek_zip_member
from homelearn.data.images.decode import Member
from homelearn.data.sources.tar_members import all_members
from homelearn.errors import HomelearnError, explained

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
MOST_MEMBER_BYTES = 2**29
MOST_MEMBERS = 5_000_000
# An archive may unpack to this many times its size, or to 1 GiB. Images come nowhere near.
MOST_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 2**30
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_SMALL_FILE_BYTES = 4096
_SIDECARS = (".cls", ".json")
_ZIP_ENCRYPTED_FLAG = 1
_ZIP_UTF_8_FLAG = 0x800
_ZIP_UNICODE_PATH = 0x7075


@dataclass(frozen=True)
class Tree:
    path: Path
    names: list[str]
    """In the order that is cheapest to read."""
    items: Callable[[Sequence[str]], Iterator[object]]
    """What `decode` takes, for names in that order."""
    archives: Sequence[Path] = ()
    sidecars: dict[str, bytes] = field(default_factory=dict)
    """The small .cls and .json files of tar shards, which are read while listing."""


def folder_tree(root: Path, names: list[str]) -> Tree:
    prefix = os.path.join(root, "")
    return Tree(root, names, lambda wanted: (prefix + name for name in wanted))


def list_files(root: Path) -> list[str]:
    """The visible files at any depth, relative to `root`, sorted. Links are followed."""

    def walk(folder: str, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
        real = Path(folder).resolve()
        is_loop = any(ancestor.is_relative_to(real) for ancestor in ancestors)
        if is_loop:
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_hidden(entry.name):
                    continue
                # `entry.is_dir` would raise on a link that leads to itself.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                if is_folder:
                    yield from walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
                elif entry.is_symlink() or entry.is_file():
                    yield prefix + entry.name

    return sorted(walk(str(root), "", ()))


def archive_tree(path: Path) -> Tree:
    with _damage_named(path):
        return _zip_tree(path) if path.suffix.lower() == ".zip" else _tar_tree(path)


def shards_tree(root: Path, archives: Sequence[str]) -> Tree:
    """Each name begins with its archive's."""
    trees = {archive: archive_tree(root / archive) for archive in archives}
    archive_of = {}
    sidecars = {}
    for archive, tree in trees.items():
        for name in tree.names:
            archive_of[f"{archive}/{name}"] = archive
        for name, content in tree.sidecars.items():
            sidecars[f"{archive}/{name}"] = content

    def items(wanted: Sequence[str]) -> Iterator[object]:
        for archive, names in groupby(wanted, archive_of.__getitem__):
            members = [name.removeprefix(f"{archive}/") for name in names]
            yield from trees[archive].items(members)

    paths = [root / archive for archive in archives]
    return Tree(root, list(archive_of), items, archives=paths, sidecars=sidecars)


def _zip_tree(path: Path) -> Tree:
    with zipfile.ZipFile(path) as archive:
        limits = _Limits(path)
        members = {}
        for member in archive.infolist():
            if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise HomelearnError(f"{path} is encrypted. Unpack it first.")
            name = limits.admit(_zip_name(member), member.file_size, is_file=not member.is_dir())
            if name:
                members[name] = member
    limits.report_repeated_names()

    def read(member: zipfile.ZipInfo) -> bytes:
        # ZipFile lets one thread read at a time, and parses the directory on each opening.
        with path.open("rb") as file:
            seek_zip_member(file, member)
            return zipfile.ZipExtFile(file, "r", member).read(member.file_size)

    def items(wanted: Sequence[str]) -> Iterator[object]:
        return (Member(partial(read, members[name])) for name in wanted)

    return Tree(path, sorted(members), items, archives=[path])


def _zip_name(member: zipfile.ZipInfo) -> str:
    """The zip command of Linux and macOS writes UTF-8, without the flag that says so.

    Windows' archivers write the local code page, and UTF-8 in an extra field.
    """
    extra = member.extra
    with suppress(UnicodeError, struct.error):
        while extra:
            kind, size = struct.unpack_from("<HH", extra)
            if kind == _ZIP_UNICODE_PATH:
                # After a version and a checksum.
                return extra[9 : 4 + size].decode() or member.filename
            extra = extra[4 + size :]
        if not member.flag_bits & _ZIP_UTF_8_FLAG:
            return member.filename.encode("cp437").decode()
    return member.filename


def _tar_tree(path: Path) -> Tree:
    limits = _Limits(path)
    # Each file's offset and size.
    extents: dict[str, tuple[int, int]] = {}
    sidecars = {}
    with tarfile.open(path) as archive:
        is_uncompressed = hasattr(archive.fileobj, "raw")
        links = defaultdict(list)
        for member in all_members(archive, path):
            is_link = member.islnk() or member.issym()
            name = limits.admit(member.name, member.size, member.isfile() or is_link)
            if not name:
                continue
            if is_link:
                start = posixpath.dirname(name) if member.issym() else ""
                links[posixpath.normpath(posixpath.join(start, member.linkname))].append(name)
                continue
            extents[name] = (member.offset_data, member.size)
            if name.endswith(_SIDECARS) and member.size <= _SMALL_FILE_BYTES:
                sidecars[name] = archive.fileobj.read(member.size)
    limits.report_repeated_names()
    link_extents = {}
    for target, link_names in links.items():
        if target in extents:
            link_extents.update(dict.fromkeys(link_names, extents[target]))
        else:
            log.warning(f"Left out of {path}, as links to no file in it: {some_of(link_names)}")
    extents.update(link_extents)

    def read(offset: int, size: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def items(wanted: Sequence[str]) -> Iterator[object]:
        if is_uncompressed:
            yield from (Member(partial(read, *extents[name])) for name in wanted)
            return
        with _damage_named(path), tarfile.open(path) as archive:
            # A file and its hard links share one read.
            for (offset, size), linked_names in groupby(wanted, extents.__getitem__):
                archive.fileobj.seek(offset)
                content = archive.fileobj.read(size)
                for _ in linked_names:
                    yield content

    # A compressed archive can be read only forwards.
    names = sorted(extents) if is_uncompressed else sorted(extents, key=extents.__getitem__)
    return Tree(path, names, items, archives=[path], sidecars=sidecars)


class _Limits:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._members = 0
        self._names = Counter[str]()
        self._bytes_left = max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * path.stat().st_size)

    def admit(self, name: str, size: int, is_file: bool) -> str | None:
        """The member's name as a relative path, unless it is hidden or no file."""
        self._members += 1
        self._bytes_left -= size
        problem = ""
        if size > MOST_MEMBER_BYTES:
            problem = f"holds {name}, which is over the limit of {MOST_MEMBER_BYTES >> 20} MiB"
        elif self._bytes_left < 0:
            problem = f"unpacks to over the limit of {MOST_EXPANSION} times its size"
        elif self._members > MOST_MEMBERS:
            problem = f"holds over the limit of {MOST_MEMBERS:,} files"
        if problem:
            raise HomelearnError(f"{self._path} {problem}. If you trust it, unpack it first.")
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
        if not is_file or any(_is_hidden(part) for part in parts):
            return None
        self._names["/".join(parts)] += 1
        return "/".join(parts)

    def report_repeated_names(self) -> None:
        repeated = [name for name, count in self._names.items() if count > 1]
        if repeated:
            log.warning(
                f"{self._path} holds several files under one name, and only the last is read: "
                f"{some_of(repeated)}"
            )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _damage_named(path: Path) -> AbstractContextManager[None]:
    kinds = (EOFError, OSError, tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError)
    return explained(f"{path} is damaged, or is no archive", *kinds)
