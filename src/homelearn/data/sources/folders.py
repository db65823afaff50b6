"""From a tree of files to a source: which are images, and what gives their labels."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.images.decode import SIGNATURE_BYTES, is_picture, opened
from homelearn.data.labels.spellings import joined_spellings
from homelearn.data.sources.arrays import label_text
from homelearn.data.sources.label_table import Row, read_label_file
from homelearn.data.sources.layout import read_layout, split_of
from homelearn.data.sources.masks import find_masks
from homelearn.data.sources.source import Source
from homelearn.data.sources.table_join import joined
from homelearn.data.sources.trees import ARCHIVE_SUFFIX, Tree
from homelearn.errors import HomelearnError

_READABLE = "jpg jpeg jpe jfif png tif tiff btf svs webp bmp gif ppm pgm pbm pnm jp2 j2k avif"
_READABLE += " heic heif dcm dicom"
# Raw camera files begin as a TIFF does, but would give only their previews.
_UNREADABLE = "jxl dng cr2 nef arw exr czi nd2 lif psd"
_OTHER = "txt csv tsv json jsonl xml md html pdf py yaml yml toml cls db ini npz parquet log pt"
IMAGE_SUFFIXES, _UNREADABLE_SUFFIXES, _OTHER_SUFFIXES = (
    tuple(f".{suffix}" for suffix in each.split()) for each in (_READABLE, _UNREADABLE, _OTHER)
)
_TABLE = re.compile(r"(.*/)?(labels\.csv|metadata\.(csv|jsonl)|val_annotations\.txt)")
_NUMBERED_SHARD = re.compile(r"(^|[/_-])\d{3,}(-of-\d+)?$")


def sort_files(tree: Tree) -> tuple[list[str], dict[str, str]]:
    """The images, and the other files with the reason."""
    left_out = {}
    unknown = []
    for name in tree.names:
        if (lower := name.lower()).endswith(_UNREADABLE_SUFFIXES):
            left_out[name] = "an image in a format that cannot be read"
        elif not lower.endswith(IMAGE_SUFFIXES):
            left_out[name] = "not an image"
            unknown += [name] * (not lower.endswith(_OTHER_SUFFIXES))
    for name, item in zip(unknown, tree.items(unknown), strict=True):
        with suppress(OSError), opened(item) as file:
            if is_picture(file.read(SIGNATURE_BYTES)):
                del left_out[name]
    # A few arrays beside pictures are embeddings or the like.
    arrays = [name for name in unknown if name.lower().endswith(".npy") and name in left_out]
    for name in arrays if len(arrays) > len(tree.names) - len(left_out) else ():
        del left_out[name]
    images = [name for name in tree.names if name not in left_out]
    masks = find_masks(images)
    left_out |= dict.fromkeys(sorted(masks), "a mask or an annotation of another image")
    return [name for name in images if name not in masks], left_out


def tree_source(tree: Tree, images: list[str], left_out: dict[str, str]) -> Source:
    """With the labels and splits of its folders alone."""
    if not images:
        found = f"It has only {some_of(tree.names, 3)}." if tree.names else "It is empty."
        raise HomelearnError(f"{tree.path} holds no images. {found}")
    if unread := [name for name, reason in left_out.items() if "cannot be read" in reason]:
        log.warning(f"Left out {len(unread)} images of an unreadable format: {some_of(unread)}")
    is_sharded = tree.archives and tree.path.is_dir()
    layout = read_layout([*map(_as_folders, images)] if is_sharded else images)

    def fetch(indices: Sequence[int]) -> Iterator[object]:
        return tree.items([images[index] for index in indices])

    return Source(
        str(tree.path),
        images,
        layout.labels,
        layout.splits,
        fetch,
        files=lambda: tree.archives or map(str, tree.items(images)),
        root=None if tree.archives else tree.path,
        rules=[*layout.rules, layout.label_rule],
        left_out=left_out,
    )


def with_own_labels(source: Source, tree: Tree) -> Source:
    """From the tables and sidecar files that lie among the images."""
    if any(labels := [_sidecar_label(tree, name) for name in source.names if tree.sidecars]):
        rule = "The .cls or .json file of each image names its class."
        return replace(source, labels=joined_spellings(labels), rules=[*source.rules[:-1], rule])
    tables = [name for name in tree.names if name in source.left_out and _TABLE.fullmatch(name)]
    try:
        rows: list[Row] = []
        for name, item in zip(tables, tree.items(tables), strict=True):
            rows += read_label_file(item, tree.path, name)
        if rows:
            used = sorted({row.table for row in rows})
            left_out = {k: v for k, v in source.left_out.items() if tree.path / k not in used}
            source = joined(replace(source, left_out=left_out), rows)
    except HomelearnError as flaw:
        log.warning(f"The labels and splits of a table cannot be used. {flaw}")
        source = replace(source, labels=[None] * len(source), label_flaw=str(flaw))
    return replace(source, tables=[] if tree.archives else [tree.path / name for name in tables])


def _as_folders(name: str) -> str:
    """An archive among others stands for a folder. Of a numbered shard, only a split counts."""
    parts = name.split("/")
    for place, part in enumerate(parts[:-1]):
        if (stem := ARCHIVE_SUFFIX.sub("", part)) != part:
            found = split_of(stem)
            parts[place] = (found[0] if found else "") if _NUMBERED_SHARD.search(stem) else stem
    return "/".join(filter(None, parts))


def _sidecar_label(tree: Tree, name: str) -> str | None:
    """In a WebDataset, the files of one sample agree up to the first dot of their names."""
    folder, slash, file = name.rpartition("/")
    key = folder + slash + file.partition(".")[0]
    if content := tree.sidecars.get(f"{key}.cls"):
        return label_text(content.strip()) if content.strip() != b"-1" else None
    with suppress(ValueError, AttributeError):
        facts = json.loads(tree.sidecars.get(f"{key}.json", b"{}"))
        return label_text(facts.get("label", facts.get("class")))
    return None
