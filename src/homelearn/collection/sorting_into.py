"""The predicted images in a folder for each class, as links or else copies."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from homelearn.core.files import move_over, partial_path
from homelearn.data.images.decode import is_file, opened
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.sources.source import Source
from homelearn.embeddings.classifying import PredictedRows
from homelearn.errors import HomelearnError
from homelearn.reports.pictures import Pictures, media_type

UNSURE = "unsure"
# Below this, one prediction in three or more is wrong.
SURE_CONFIDENCE = 0.7
_MOST_SIDE = 4096
# What some file system refuses, and a first dot, which would hide the name.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)
_MOST_NAME_BYTES = 200


def check_sort_folder(folder: Path, source: Source, how: Preprocessing | None) -> None:
    if how is None:
        raise HomelearnError("--sort-into needs images, and embeddings hold none.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HomelearnError(
            f"--sort-into needs a new or empty folder, and {folder} is neither. What it holds may "
            "have been sorted by hand."
        )
    parent = next(each for each in folder.resolve().parents if each.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise HomelearnError(f"--sort-into {folder} cannot be made in {parent}.")
    data = Path(source.description)
    if data.is_dir() and folder.resolve().is_relative_to(data.resolve()):
        raise HomelearnError(
            f"--sort-into {folder} lies in {data}, which would then hold each image twice."
        )


def sort_into_folders(
    folder: Path, rows: PredictedRows, classes: Sequence[str], source: Source, how: Preprocessing
) -> None:
    """All or nothing. The rows' indices are those of `source`."""
    rows = rows.at(rows.indices.argsort())
    taken = {UNSURE}
    folders = [_unused(name, "", taken) for name in classes]
    is_sure = rows.familiar
    if len(classes) > 1:
        is_sure = is_sure & (rows.confidences >= SURE_CONFIDENCE)
    indices = rows.indices.tolist()
    paths = [PurePosixPath(source.names[index]) for index in indices]
    uses = Counter(path.name for path in paths)
    pictures = Pictures(source, how)
    target = folder.resolve()
    staging = partial_path(target)
    try:
        for name in (*folders, UNSURE):
            (staging / name).mkdir(parents=True)
        file_names: set[str] = set()
        for row, item in enumerate(source.fetch(indices)):
            content = item if is_file(item) else pictures.of(item, _MOST_SIDE)
            path = paths[row]
            if uses[path.name] > 1:
                path = PurePosixPath("_".join(path.parts))
            stem = path.stem
            suffix = path.suffix
            if content is not item or not suffix:
                stem = path.name
                suffix = _suffix_of(content)
            into = folders[rows.classes[row]] if is_sure[row] else UNSURE
            _link_or_copy(content, staging / into / _unused(stem, suffix, file_names))
        if target.exists():
            target.rmdir()
        move_over(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _suffix_of(content: object) -> str:
    return f".{media_type(content).removeprefix('image/')}" if isinstance(content, bytes) else ""


def _unused(stem: str, suffix: str, taken: set[str]) -> str:
    """A safe name, which it adds to those `taken`. Some file systems ignore case."""
    stem = os.fsdecode(os.fsencode(_UNSAFE.sub("_", stem))[:_MOST_NAME_BYTES])
    name = stem + suffix
    if name.casefold() in taken:
        # Counting up from 2 would take the square of the number of like names.
        return _unused(f"{len(taken)}_{stem}", suffix, taken)
    taken.add(name.casefold())
    return name


def _link_or_copy(item: object, target: Path) -> None:
    if isinstance(item, str | os.PathLike):
        try:
            target.symlink_to(os.path.abspath(item))
        except OSError:
            # Windows and exFAT may allow no links.
            shutil.copy2(item, target)
    else:
        with opened(item) as file:
            target.write_bytes(file.read())
