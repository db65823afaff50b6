"""From a tree of files to a source, with the labels that its folders or sidecar files give."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from homelearn.core.text import some_of
from homelearn.data.labels.spellings import joined_spellings
from homelearn.data.sources.arrays import label_text
from homelearn.data.sources.layout import read_layout, split_of
from homelearn.data.sources.left_out import LeftOut, Reason
from homelearn.data.sources.masks import masks_by_image
from homelearn.data.sources.sorting import left_out_for
from homelearn.data.sources.source import Masks, Source
from homelearn.data.sources.trees import ARCHIVE_SUFFIX, Tree
from homelearn.errors import HomelearnError, NotImages

# WordNet's classes, such as n01440764, have longer numbers.
_NUMBERED = re.compile(r"((?:.*?\D)??)(\d{1,7})([ _-]of[ _-]\d+)?")
# What stands before the number of a shard, and before that of a class.
_BEFORE_SHARD = re.compile(r".*(part|shard|chunk|batch|data(set)?|images?|photos|frames).?")
_BEFORE_CLASS = re.compile(r".*(class|label|category|type|grade|level|stage|digit).?")


def tree_source(tree: Tree, images: list[str], left_out: dict[str, LeftOut]) -> Source:
    """With the labels and splits of its folders alone."""
    if not images:
        if not tree.names:
            raise HomelearnError(f"{tree.path} holds no images. It is empty.")
        raise NotImages(f"{tree.path} holds no images. It has only {some_of(tree.names, 3)}.")
    is_sharded = tree.archives and tree.path.is_dir()
    shards = _shards([archive.name for archive in tree.archives])
    layout = read_layout([_as_folders(name, shards) for name in images] if is_sharded else images)
    masks = left_out_for(Reason.MASK, left_out)
    parts = left_out_for(Reason.PART, left_out)

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        return tree.items([images[index] for index in indices])

    return Source(
        description=str(tree.path),
        names=images,
        labels=layout.labels,
        splits=layout.splits,
        fetch=fetch,
        files=lambda: tree.archives or map(str, tree.items([*images, *parts])),
        root=None if tree.archives else tree.path,
        rules=layout.rules,
        label_rules=[layout.label_rule],
        left_out=left_out,
        masks=Masks(masks_by_image(masks, images), tree.items) if masks else None,
    )


def with_sidecar_labels(source: Source, tree: Tree) -> Source | None:
    """None unless a sidecar file gives a label."""
    labels = [_sidecar_label(tree, name) for name in source.names] if tree.sidecars else []
    if not any(labels):
        return None
    rule = "The .cls or .json file of each image names its class."
    return replace(source, labels=joined_spellings(labels), label_rules=[rule])


def _shards(archives: Sequence[str]) -> set[str]:
    """Those that only number the parts of a set. 0.zip to 9.zip may be the classes of digits."""
    numbers: dict[str, dict[str, str]] = defaultdict(dict)
    for archive in archives:
        numbered = _NUMBERED.fullmatch(ARCHIVE_SUFFIX.sub("", archive).lower())
        if numbered and not _BEFORE_CLASS.fullmatch(numbered[1]):
            numbers[numbered[1]][archive] = numbered[2]
    shards: set[str] = set()
    for before, by_archive in numbers.items():
        is_padded = any(re.match(r"0\d", number) for number in by_archive.values())
        is_series = len(by_archive) > 1 and all(len(number) > 2 for number in by_archive.values())
        if is_padded or is_series or _BEFORE_SHARD.fullmatch(before) or split_of(before):
            shards.update(by_archive)
    return shards


def _as_folders(name: str, shards: Container[str]) -> str:
    """An archive among others stands for a folder. Of a numbered shard, only a split counts."""
    *folders, file = name.split("/")
    parts = []
    for folder in folders:
        stem = ARCHIVE_SUFFIX.sub("", folder)
        if folder not in shards:
            parts.append(stem)
            continue
        split_name = split_of(stem)
        if split_name:
            parts.append(split_name.split)
    return "/".join([*parts, file])


def _sidecar_label(tree: Tree, name: str) -> str | None:
    """In a WebDataset, the files of one sample agree up to the first dot, or else the last."""
    folder, slash, file = name.rpartition("/")
    key = folder + slash + file.rpartition(".")[0]
    if f"{key}.cls" not in tree.sidecars and f"{key}.json" not in tree.sidecars:
        key = folder + slash + file.partition(".")[0]
    content = tree.sidecars.get(f"{key}.cls")
    if content:
        return None if content.strip() == b"-1" else label_text(content.strip())
    with suppress(ValueError, AttributeError):
        facts = json.loads(tree.sidecars.get(f"{key}.json", b"{}"))
        return label_text(facts.get("label", facts.get("class")))
    return None
