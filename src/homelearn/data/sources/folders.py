"""Folders of image files, whose sub-folders name splits and classes."""

import os
import posixpath
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from homelearn.data.sources.source import SPLIT_NAMES, Source, Split, trainable

_READABLE = "jpg jpeg jpe jfif png tif tiff btf webp bmp gif ppm pgm pbm pnm jp2 j2k avif"
# These are listed so that each is named as unreadable, rather than passed over in silence.
_UNREADABLE = "heic heif jxl dcm dng cr2 nef exr czi nd2 svs"
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split())

_UNLABELLED = ("unlabelled", "unlabeled")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def list_files(root: Path) -> list[str]:
    """The visible files at any depth, relative to `root`, sorted. Links are followed."""

    def walk(folder: str, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
        real = Path(folder).resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    yield from walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
                elif entry.is_symlink() or entry.is_file():
                    yield prefix + entry.name

    return sorted(walk(str(root), "", ()))


def images_among(files: Sequence[str]) -> list[str]:
    return [name for name in files if name.lower().endswith(IMAGE_SUFFIXES)]


def shared_folder(names: Sequence[str]) -> str:
    """The folder that holds all of `names`, with its closing slash, or ""."""
    common = posixpath.commonpath([posixpath.dirname(min(names)), posixpath.dirname(max(names))])
    return f"{common}/" if common else ""


def folder_source(root: Path, names: Sequence[str]) -> Source:
    # A lone wrapping folder, as unpacking an archive leaves, is no class.
    skipped = len(shared_folder(names))
    tops = {name[skipped:].partition("/")[0].lower() for name in names if "/" in name[skipped:]}
    named = {SPLIT_NAMES[top] for top in tops if top in SPLIT_NAMES}
    # A class may be called "train" too, so one such folder among others names no split.
    has_splits = ("train" in named and len(named) > 1) or tops <= {*SPLIT_NAMES, *_UNLABELLED}
    elsewhere: Split = "other" if named - {"train"} else "train"

    labels: list[str | None] = []
    splits: list[Split] = []
    for name in names:
        folders = name[skipped:].split("/")[:-1]
        split = elsewhere if has_splits else "train"
        if has_splits and folders and folders[0].lower() in SPLIT_NAMES:
            split = SPLIT_NAMES[folders.pop(0).lower()]
        elif has_splits:
            folders = []
        is_labelled = folders and folders[0].lower() not in _UNLABELLED
        splits.append(split)
        labels.append(sys.intern(unicodedata.normalize("NFC", folders[0])) if is_labelled else None)

    return Source(
        str(root),
        names,
        labels,
        trainable(splits),
        fetch=lambda indices: (os.path.join(root, names[index]) for index in indices),
        files=lambda: (os.path.join(root, name) for name in names),
        root=root,
    )
