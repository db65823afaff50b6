"""A set that holds itself once more, in a folder beside its classes or splits."""

from collections.abc import Sequence
from contextlib import suppress

from homelearn.data.images.decode import opened
from homelearn.data.sources.layout import folder_parts, mirroring_folders
from homelearn.data.sources.trees import Tree

_FILES_COMPARED = 8


def find_repeated(names: Sequence[str], tree: Tree) -> set[str]:
    """The files in such a folder that have a twin outside it. A few stand for the others' bytes."""
    folders = {folder_parts(folder) for folder in {name.rpartition("/")[0] for name in names}}
    known = set(names)
    repeated: set[str] = set()
    for *parents, mirror in mirroring_folders(folders):
        outer = "".join(f"{parent}/" for parent in parents)
        inner = f"{outer}{mirror}/"
        twins = {name: outer + name[len(inner) :] for name in names if name.startswith(inner)}
        pairs = [(name, twin) for name, twin in twins.items() if twin in known]
        if pairs and _are_equal(pairs[:: 1 + len(pairs) // _FILES_COMPARED], names, tree):
            repeated.update(name for name, _ in pairs)
    return repeated


def _are_equal(pairs: list[tuple[str, str]], names: Sequence[str], tree: Tree) -> bool:
    wanted = {name for pair in pairs for name in pair}
    in_order = [name for name in names if name in wanted]
    contents = {}
    for name, item in zip(in_order, tree.items(in_order), strict=True):
        with suppress(OSError), opened(item) as file:
            contents[name] = hash(file.read())
    return all(contents.get(name) == contents.get(twin) for name, twin in pairs)
