"""Where the images may lie that a table is about, by its own place."""

import os
from contextlib import suppress
from pathlib import Path

from homelearn.data.sources.layout import IMAGE_FOLDER, split_of
from homelearn.data.sources.sorting import IMAGE_SUFFIXES
from homelearn.data.sources.source import Split


def named_split(name: str) -> Split | None:
    split_name = split_of(name)
    return split_name.split if split_name else None


def split_folder(table: Path) -> Path | None:
    """On Kaggle, train.csv is about train/, and test/ may have files of the same names."""
    split = named_split(table.stem)
    if split is None:
        return None
    other_words = {}
    for folder in table.parent.glob("*/"):
        name = split_of(folder.name)
        if name and name.split == split and folder.is_dir():
            other_words[folder] = name.other_words
    # train_masks/ may lie beside train_images/.
    plain = [f for f, words in other_words.items() if not words or IMAGE_FOLDER.fullmatch(words)]
    folders = plain or list(other_words)
    return folders[0] if len(folders) == 1 else None


def nearby_files(folder: Path) -> list[str]:
    """The images in a folder and in its sub-folders, but no deeper."""
    names = []
    for inner in ("", *(f"{path.name}/" for path in folder.glob("[!.]*/"))):
        with suppress(OSError):
            files = os.listdir(folder / inner)
            names += [inner + file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
    return sorted(names)
