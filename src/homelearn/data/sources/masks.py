"""Telling masks from images by their paths, and which image each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from homelearn.data.sources.layout import IMAGE_FOLDER, Folders, folder_parts, split_of, sub_folders
from homelearn.data.sources.mask_looks import that_look_like_masks
from homelearn.data.sources.trees import Tree

_SURE_WORDS = r"masks|annotations|ground[ _-]?truths?|trimaps|segmentation\w*|gtfine|gtcoarse"
_UNSURE_WORDS = r"mask|annotation|anno?|labels?|gts?|segs?"
_MASK_FOLDER = re.compile(
    rf"(.*[ _-])?((?P<sure>{_SURE_WORDS})|{_UNSURE_WORDS})([ _-]?(dir|png|\d+))?"
)
_MASK_ENDING = re.compile(rf"[ ._-]({_SURE_WORDS}|{_UNSURE_WORDS})([ _-]?\d+)?$|^mask[ _-]")
_NO_MASK_CLASS = re.compile(r"(no|non|without|un)[ _-]?mask")


class _Holds(Enum):
    """What a folder's path says of its files."""

    IMAGES = auto()
    MASKS = auto()
    MASKS_IF_PLAIN = auto()
    MASKS_IF_PAIRED = auto()
    """And plain."""


def find_masks(names: Sequence[str], tree: Tree) -> set[str]:
    """The files that annotate other images."""
    stems_by_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        stems_by_folder[name.rpartition("/")[0]][name] = _stem(name)
    children = sub_folders(folder_parts(folder.lower()) for folder in stems_by_folder)
    with_images = {at for at, own in children.items() if any(map(IMAGE_FOLDER.fullmatch, own))}
    holds = {folder: _what_it_holds(folder, children, with_images) for folder in stems_by_folder}
    image_stems = {
        stem
        for folder, stems in stems_by_folder.items()
        if holds[folder] is _Holds.IMAGES
        for stem in stems.values()
    }
    if not image_stems:
        return set()

    masks: set[str] = set()
    suspects: dict[str, list[str]] = defaultdict(list)
    for folder, stems in stems_by_folder.items():
        bare = {name: _MASK_ENDING.sub("", stem) for name, stem in stems.items()}
        paired = [name for name in stems if bare[name] in image_stems]
        is_mostly_paired = 2 * len(paired) > len(stems)
        if holds[folder] is _Holds.MASKS and is_mostly_paired:
            masks.update(stems)
        elif holds[folder] in (_Holds.MASKS, _Holds.MASKS_IF_PLAIN) or (
            holds[folder] is _Holds.MASKS_IF_PAIRED and is_mostly_paired
        ):
            suspects[_mask_word(folder)] += stems
        else:
            for name in paired:
                if bare[name] != stems[name]:
                    suspects[_mask_word(stems[name].replace(bare[name], "", 1))].append(name)
    others = [name for name in names if name not in masks] if suspects else []
    return masks | that_look_like_masks(list(suspects.values()), others, tree)


def masks_by_image(masks: Iterable[str], images: Sequence[str]) -> dict[str, list[str]]:
    """A mask belongs to the image of its name that shares most folders with it, if one does.

    So ground_truth/crack/000_mask.png goes to test/crack/000.png, and not to test/good/000.png.
    """
    images_by_stem = defaultdict(list)
    for image in images:
        images_by_stem[_stem(image)].append((image, _folder_names(image)))
    paired = defaultdict(list)
    for mask in sorted(masks):
        stem = _stem(mask)
        folder = os.path.dirname(mask)
        # Of several masks of one image, each may have a number, in a folder named as the image.
        candidates = (
            images_by_stem.get(_MASK_ENDING.sub("", stem))
            or images_by_stem.get(stem)
            or images_by_stem.get(os.path.basename(folder).lower(), [])
        )
        folders = _folder_names(mask)
        shared = {image: len(folders & its_folders) for image, its_folders in candidates}
        most = max(shared.values(), default=0)
        closest = [image for image, count in shared.items() if count == most]
        if len(closest) == 1:
            paired[closest[0]].append(mask)
    return dict(paired)


def _mask_word(path: str) -> str:
    """Files that share it are judged together, as there may be a folder of masks for each image."""
    parts = [part.strip(" ._-") for part in path.lower().split("/")]
    return next((match[2] for match in map(_MASK_FOLDER.fullmatch, parts) if match), parts[-1])


def _stem(name: str) -> str:
    file = name.rpartition("/")[2]
    return (file.rpartition(".")[0] or file).lower()


def _folder_names(name: str) -> set[str]:
    return set(name.lower().split("/")[:-1])


def _what_it_holds(
    folder: str, children: dict[Folders, set[str]], with_images: set[Folders]
) -> _Holds:
    """A class may be called mask, or GT, so a folder's neighbours count too."""
    parts = folder_parts(folder.lower())
    holds = _Holds.IMAGES
    for depth, part in enumerate(parts):
        is_beside_images = parts[:depth] in with_images
        match = _MASK_FOLDER.fullmatch(part)
        if not match:
            if is_beside_images and not IMAGE_FOLDER.fullmatch(part):
                holds = _Holds.MASKS_IF_PAIRED
            continue
        if is_beside_images:
            return _Holds.MASKS
        siblings = children[parts[:depth]] - {part}
        last_words = (re.split("[ _-]", sibling)[-1] for sibling in siblings)
        if any(map(IMAGE_FOLDER.fullmatch, last_words)):
            return _Holds.MASKS_IF_PLAIN
        is_class = any(map(_NO_MASK_CLASS.match, (part, *siblings)))
        is_beside_set = "" in siblings or any(map(split_of, siblings))
        if not is_class and (match["sure"] or is_beside_set):
            return _Holds.MASKS_IF_PAIRED
    return holds
