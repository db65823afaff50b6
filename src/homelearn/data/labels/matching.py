"""A table's paths, read as those of one set of images: exactly, by their ends, or as moved."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from homelearn.data.labels.finder import ImageFinder, Move, is_absolute

Cells = Mapping[int, str]
"""Paths as they were written, by the row's index."""


class Match(NamedTuple):
    names: list[str]
    """Several if the path could be any of them."""
    is_sure: bool = False
    """False where only the path's end tells."""
    is_moved: bool = False


def match_paths(
    finder: ImageFinder, cells: Cells, folder: str = "", is_vouched: bool = False
) -> dict[int, Match]:
    """Among the images of `folder`. It `is_vouched` for if the user said that they are meant."""
    matches = {}
    moved: dict[Move, dict[int, Match]] = defaultdict(dict)
    for index, cell in cells.items():
        exact = finder.exact(cell, folder)
        if exact:
            matches[index] = Match([exact], is_sure=True)
            continue
        names, move = finder.by_ending(cell, folder)
        if move:
            moved[move][index] = Match(names, is_moved=True)
        elif names:
            matches[index] = Match(names)

    working_forms = {is_absolute(cells[index]) for index in matches} if moved else set()
    depth = len(finder.root_parts) + folder.count("/")
    for move in _likeliest(moved, depth):
        absolute = is_absolute(cells[min(moved[move])])
        keeps_folder = len(move.actual) < depth
        holds_whole_names = len(move.actual) == depth
        # Where like paths lead to images, this one leads to a file that is missing.
        is_renamed = absolute not in working_forms and (absolute or holds_whole_names)
        if (keeps_folder or is_renamed) and (is_vouched or not _is_from_sibling(move, finder)):
            matches |= moved[move]
    return matches


def _likeliest(moves: Collection[Move], depth: int) -> list[Move]:
    """Those that keep most of the paths. If the folder was renamed, there can be only one."""
    if not moves:
        return []
    best = min(moves, key=lambda move: (len(move.actual), len(move.written)))
    if len(best.actual) < depth:
        return [move for move in moves if move.actual == best.actual]
    # The path of a missing file shares less with an image's, and so has a longer start.
    is_alone = all(move.written[: len(best.written)] == best.written for move in moves)
    return [best] if is_alone else []


def _is_from_sibling(move: Move, finder: ImageFinder) -> bool:
    """As day1/ is of day2/: its name differs only in its numbers, or it lies beside that."""
    if not move.actual:
        return False
    written = move.written[-1]
    if re.sub(r"\d+", "", written) == re.sub(r"\d+", "", move.actual[-1]):
        return True
    parents = Path(os.path.abspath(finder.root)).parents if finder.root else ()
    levels_up = len(parents) - len(move.actual)
    if not 0 <= levels_up < len(parents):
        return False
    siblings = (path for path in parents[levels_up].iterdir() if path.name.casefold() == written)
    return any(sibling.is_dir() and any(sibling.iterdir()) for sibling in siblings)
