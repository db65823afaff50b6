"""Every rule that reads splits and classes from paths. docs/data.md lists the same."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from homelearn.core.text import some_of
from homelearn.data.labels.spellings import joined_spellings, means_unlabelled
from homelearn.data.sources.source import SPLIT_NAMES, Split, trainable

Folders = tuple[str, ...]

IMAGE_FOLDER = re.compile(r"(jpeg|png|raw|rgb)?[ _-]?(images?|imgs?)([ _-]?dir)?|leftimg8bit")
# As Kaggle divides large sets. A plain part_1 may be a kind of part.
_SHARD_FOLDER = re.compile(
    r"(?P<whole>(.*[ _-])?(images?|shard|chunk))([ _-]?part)?[ _-]?\d+", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    labels: Sequence[str | None]
    splits: Sequence[Split]
    rules: list[str]
    label_rule: str


class SplitName(NamedTuple):
    split: Split
    other_words: str


def read_layout(names: Sequence[str]) -> Layout:
    folders = [name.rpartition("/")[0] for name in names]
    paths = {folder: _telling(parts) for folder, parts in _with_shards_joined(set(folders)).items()}
    rules = []
    while (wrapper := _wrapper(set(paths.values()))) is not None:
        paths = {folder: parts[1:] for folder, parts in paths.items()}
        rules.append(f"The folder {wrapper} only wraps the rest.")

    split_by_folder: dict[str, Split] = dict.fromkeys(paths, "train")
    # Splits lie above the classes, or below them.
    for depth in (0, 1):
        splits = _splits_among({parts[depth] for parts in paths.values() if len(parts) > depth})
        if splits:
            for folder, parts in paths.items():
                split_by_folder[folder], paths[folder] = _take_split(parts, depth, splits)
            rules.append(f"These folders are splits: {some_of(sorted(splits))}.")
            break

    label_by_folder = {folder: _class_of(parts) for folder, parts in paths.items()}
    labels = joined_spellings([label_by_folder[folder] for folder in folders])
    return Layout(
        labels=labels,
        splits=trainable([split_by_folder[folder] for folder in folders]),
        rules=rules,
        label_rule="Sub-folders name the classes." if any(labels) else "No folder names a class.",
    )


def split_of(name: str) -> SplitName | None:
    """The split that a word of `name` stands for."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[a-z]+", spaced.lower())
    for index, word in enumerate(words):
        split = SPLIT_NAMES.get(re.sub("(set|data|images)$", "", word))
        if split:
            return SplitName(split, " ".join(words[:index] + words[index + 1 :]))
    return None


def sub_folders(paths: Iterable[Folders]) -> dict[Folders, set[str]]:
    """Of each folder. "" stands for files that lie in it."""
    children = defaultdict(set)
    for parts in paths:
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part)
        children[parts].add("")
    return children


def shared_folder(names: Sequence[str]) -> str:
    """The folder that holds all of `names`, with its closing slash, or ""."""
    common = posixpath.commonpath([posixpath.dirname(min(names)), posixpath.dirname(max(names))])
    return f"{common}/" if common else ""


def folder_parts(folder: str) -> Folders:
    return tuple(filter(None, folder.split("/")))


def _with_shards_joined(folders: set[str]) -> dict[str, Folders]:
    """cat_images_1 and cat_images_2 are one folder. cat_images_500 alone keeps its name."""
    paths = {folder: folder_parts(folder) for folder in folders}
    shards = defaultdict(list)
    for part in {part for parts in paths.values() for part in parts}:
        if numbered := _SHARD_FOLDER.fullmatch(part):
            shards[numbered["whole"]].append(part)
    joined = {part: whole for whole, parts in shards.items() if len(parts) > 1 for part in parts}
    return {folder: tuple(joined.get(p, p) for p in parts) for folder, parts in paths.items()}


def _telling(parts: Folders) -> Folders:
    """Without folders such as images/, and without the repeat that unpacking a split leaves."""
    kept = []
    for parent, part in zip(("", *parts), parts, strict=False):
        # train/train/ may be the class of trains.
        is_repeat = part == parent and part.lower() != "train" and split_of(part)
        if not is_repeat and not IMAGE_FOLDER.fullmatch(part.lower()):
            kept.append(part)
    return tuple(kept)


def _wrapper(paths: set[Folders]) -> str | None:
    """A lone folder. With images beside it, it is a class, unless it holds several folders."""
    tops = {parts[0] for parts in paths if parts}
    inner = {parts[1] for parts in paths if len(parts) > 1}
    has_loose_images = () in paths
    if len(tops) == 1 and (not has_loose_images or len(inner) > 1):
        return tops.pop()
    return None


def _splits_among(folders: Iterable[str]) -> dict[str, Split]:
    """A class may be called train, or test_tube. So splits come in pairs, or stand alone."""
    parsed = {folder: split_of(folder) for folder in folders if not means_unlabelled(folder)}
    names = {folder: name for folder, name in parsed.items() if name}
    for split, other_words in sorted(names.values()):
        alike = {f: name.split for f, name in names.items() if name.other_words == other_words}
        is_pair = split == "train" and len(set(alike.values())) > 1
        stands_alone = len(alike) == len(parsed) and not other_words
        if is_pair or stands_alone:
            return alike
    return {}


def _take_split(parts: Folders, depth: int, splits: dict[str, Split]) -> tuple[Split, Folders]:
    """A folder's split, and the rest of its path. One beside the splits names no class."""
    if len(parts) > depth and parts[depth] in splits:
        return splits[parts[depth]], parts[:depth] + parts[depth + 1 :]
    has_held_out_split = set(splits.values()) != {"train"}
    is_unlabelled = any(map(means_unlabelled, parts))
    return "other" if has_held_out_split and not is_unlabelled else "train", ()


def _class_of(parts: Folders) -> str | None:
    return parts[0] if parts and not means_unlabelled(parts[0]) else None
