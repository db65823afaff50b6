"""A set that holds itself once more, in a folder beside its classes or splits."""

import os
from collections.abc import Sequence
from contextlib import suppress

from homelearn.core.messages import log
from homelearn.data.images.decode import opened
from homelearn.data.labels.spellings import means_unlabelled
from homelearn.data.sources.layout import Folders, folder_parts, split_of, sub_folders
from homelearn.data.sources.trees import Tree

_FILES_COMPARED = 8


def find_repeated(names: Sequence[str], tree: Tree) -> set[str]:
    """The files in such a folder that have a twin outside it. A few stand for the others' bytes."""
    known = set(names)
    repeated: set[str] = set()
    for *parents, mirror in _mirroring_folders(names):
        outer = "".join(f"{parent}/" for parent in parents)
        inner = f"{outer}{mirror}/"
        twins = {name: outer + name[len(inner) :] for name in names if name.startswith(inner)}
        pairs = [pair for pair in twins.items() if pair[1] in known and _may_be_equal(pair, tree)]
        if pairs and not _are_equal(pairs[:: 1 + len(pairs) // _FILES_COMPARED], names, tree):
            pairs = []
        repeated.update(name for name, _ in pairs)
        if len(pairs) < len(twins) and not means_unlabelled(mirror):
            log.warning(
                f"{inner} has folders named as those beside it, with other images. "
                "To count them as one, move the images there."
            )
    return repeated


def _mirroring_folders(names: Sequence[str]) -> list[Folders]:
    """Those that hold several namesakes of the folders beside them, and little else."""
    children = sub_folders(map(folder_parts, {name.rpartition("/")[0] for name in names}))
    mirrors = []
    for parts, own in children.items():
        if parts and len(own) > 1 and not split_of(parts[-1]):
            namesakes = (own & children[parts[:-1]]) - {"", parts[-1]}
            if len(namesakes) > max(1, len(own) / 2):
                mirrors.append(parts)
    return mirrors


def _may_be_equal(pair: tuple[str, str], tree: Tree) -> bool:
    with suppress(OSError):
        return bool(tree.archives) or len({os.path.getsize(tree.path / n) for n in pair}) == 1
    return False


def _are_equal(pairs: list[tuple[str, str]], names: Sequence[str], tree: Tree) -> bool:
    wanted = {name for pair in pairs for name in pair}
    in_order = [name for name in names if name in wanted]
    contents = {}
    for name, item in zip(in_order, tree.items(in_order), strict=True):
        with suppress(OSError), opened(item) as file:
            contents[name] = hash(file.read())
    return all(contents.get(name) == contents.get(twin) for name, twin in pairs)
