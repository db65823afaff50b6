"""Whether paths that were written for another folder may be read as those of these images."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from homelearn.data.labels.finder import ImageFinder, Move


def likeliest(moves: Collection[Move], finder: ImageFinder) -> list[Move]:
    """Those that keep most of the paths. If the root was renamed, there can be only one."""
    if not moves:
        return []
    best = min(moves, key=lambda move: (len(move.actual), len(move.written)))
    if keeps_root(best, finder):
        return [move for move in moves if move.actual == best.actual]
    # The path of a missing file shares less with an image's, and so has a longer start.
    is_alone = all(move.written[: len(best.written)] == best.written for move in moves)
    return [best] if is_alone else []


def keeps_root(move: Move, finder: ImageFinder) -> bool:
    """Whether the written paths hold the name of the images' root."""
    return len(move.actual) < len(finder.root_parts)


def is_plausible(move: Move, finder: ImageFinder, is_absolute: bool, others_work: bool) -> bool:
    """`others_work` if paths of the same form lead to images without any move."""
    if finder.root and move.actual and _is_from_a_sibling(move, finder.root):
        return False
    if keeps_root(move, finder):
        return True
    holds_whole_names = len(move.actual) == len(finder.root_parts)
    return not others_work and (is_absolute or holds_whole_names)


def _is_from_a_sibling(move: Move, root: Path) -> bool:
    """As day1/ is of day2/: its name differs only in its numbers, or it lies beside that."""
    written = move.written[-1]
    if re.sub(r"\d+", "", written) == re.sub(r"\d+", "", move.actual[-1]):
        return True
    parents = Path(os.path.abspath(root)).parents
    levels_up = len(parents) - len(move.actual)
    if not 0 <= levels_up < len(parents):
        return False
    siblings = (path for path in parents[levels_up].iterdir() if path.name.casefold() == written)
    return any(sibling.is_dir() and any(sibling.iterdir()) for sibling in siblings)
