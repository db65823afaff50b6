"""Which image each row of a label table names. docs/data.md has the same rules.

A path leads from DATA or from the table's own folder. Where it leads nowhere, its end names the
image. No rule lets a row label another folder's file of the same name unnoticed.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.images.decode import is_file, opened
from homelearn.data.labels.finder import ImageFinder, Move, is_absolute, plain_path, relative_path
from homelearn.data.labels.moves import is_plausible, keeps_root, likeliest
from homelearn.data.labels.table import LabelTable, Row
from homelearn.data.sources.layout import split_of
from homelearn.data.sources.sorting import sort_files
from homelearn.data.sources.source import Source, Split
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.data.sources.trees import folder_tree, list_files
from homelearn.errors import HomelearnError


class Target(NamedTuple):
    name: str
    """In DATA, or the absolute path of a file outside it."""
    is_outside: bool = False
    is_whole: bool = True
    """False for one tile."""


Targets = dict[int, Target]
"""By the row's index. A row that names nothing has none."""
_Cells = Mapping[int, str]


@dataclass(frozen=True)
class Locator:
    source: Source
    has_pixels: bool = True
    """Ready embeddings have none, and so cannot take in files outside them."""

    @cached_property
    def finder(self) -> ImageFinder:
        return ImageFinder(list(self._index_of), self.source.root)

    def locate(self, table: LabelTable, paths_from: PathLike | None = None) -> Targets:
        """For a table that the user named, and that may lie anywhere."""
        cells = self._image_cells(table)
        if paths_from is not None:
            targets = self._from_folder(Path(paths_from), table, cells)
        else:
            targets = self._from_anywhere(table, cells)
        return _with_tiles(targets, table, cells)

    def locate_within(self, table: LabelTable, folder: str) -> Targets:
        """For a table that lies in `folder` of DATA, and labels that folder's images."""
        cells = self._image_cells(table)
        return _with_tiles(self._search(table, cells, folder), table, cells)

    def is_whole_image(self, name: str) -> bool:
        return name in self._index_of

    def path_to_write(self, table: Path, name: str, prefix: str = "") -> str:
        """The image's name, unless that would also lead from the table to another file."""
        image, _ = split_tile_name(name)
        beside = self._file_beside(table, prefix + image)
        if self.source.root and beside and beside.name != image:
            return relative_path(self.source.root / name, table.parent)
        return prefix + name

    def _file_beside(self, table: Path, cell: str) -> Target | None:
        """What the path leads to from the table's own folder."""
        for path in dict.fromkeys((cell, plain_path(cell))) if self.has_pixels else ():
            file = os.path.join(os.path.dirname(table), path)
            if os.path.isfile(file):
                return self._target_of(file)
        return None

    def _from_anywhere(self, table: LabelTable, cells: _Cells) -> Targets:
        in_data = self._exact(cells)
        beside = self._beside(table, cells, in_data)
        targets = self._settled(table, cells, in_data, beside)
        # Of a table about other files, a missing one is not DATA's of the same name.
        if not any(target.is_outside for target in targets.values()):
            targets |= self._by_ending(table, cells, targets)
        if cells and not targets and self.has_pixels:
            return self._from_folder(table.path.parent, table, cells, trusts_moves=False)
        return targets

    def _beside(self, table: LabelTable, cells: _Cells, in_data: Targets) -> Targets:
        is_in_root = self.source.root is not None and self.source.root.samefile(table.path.parent)
        targets = {}
        for index, cell in cells.items():
            target = in_data.get(index) if is_in_root else None
            target = target or self._file_beside(table.path, cell)
            if target:
                targets[index] = target
        split_folder = self._split_folder(table) if not targets and self.has_pixels else None
        if split_folder:
            return self._from_folder(split_folder, table, cells, trusts_moves=False)
        return targets

    def _split_folder(self, table: LabelTable) -> Path | None:
        """On Kaggle, train.csv is about train/, and test/ may have files of the same names."""
        split = _split_in(table.path.stem)
        folders = [
            folder
            for folder in (table.path.parent.iterdir() if split else ())
            if _split_in(folder.name) == split and folder.is_dir()
        ]
        root = self.source.root
        if len(folders) != 1 or (root and folders[0].resolve().is_relative_to(root.resolve())):
            return None
        return folders[0]

    def _settled(
        self, table: LabelTable, cells: _Cells, in_data: Targets, beside: Targets
    ) -> Targets:
        """Where both readings find files, and these differ, one must explain far more rows."""
        in_both = sorted(in_data.keys() & beside.keys())
        contested = [index for index in in_both if in_data[index] != beside[index]]
        if self._are_copies([(in_data[index], beside[index]) for index in contested]):
            return beside | in_data
        outside = {index for index, target in beside.items() if target.is_outside}
        only_in_data = len(in_data.keys() - beside.keys())
        only_outside = len(outside - in_data.keys())
        if len(contested) >= max(only_in_data, only_outside):
            first = contested[0]
            other = Path(self.source.root or "", beside[first].name)
            folder = str(other).removesuffix(os.path.normpath(plain_path(cells[first])))
            raise HomelearnError(
                f"{table.where(table.rows[first])} is ambiguous: both {self.source.description} "
                f"and {folder} have a {some_of([cells[first]])}, and they differ. "
                "Give --paths-from the one that the table is about."
            )
        if only_outside > only_in_data:
            return beside
        return {index: beside[index] for index in beside.keys() - outside} | in_data

    def _are_copies(self, pairs: Sequence[tuple[Target, Target]]) -> bool:
        """Whether each image of DATA has the bytes of the file that is paired with it."""
        if not pairs:
            return True
        root = self.source.root
        files = {self._index_of[image.name]: Path(root or "", other.name) for image, other in pairs}
        images = sorted(files)
        names = self.source.image_names
        items = (root / names[image] for image in images) if root else self.source.fetch(images)
        for image, item in zip(images, items, strict=True):
            if not is_file(item):
                return False
            with opened(item) as file:
                if file.read() != files[image].read_bytes():
                    return False
        return True

    def _from_folder(
        self, folder: Path, table: LabelTable, cells: _Cells, trusts_moves: bool = True
    ) -> Targets:
        if not folder.exists():
            raise HomelearnError(f"--paths-from {folder} does not exist.")
        root = self.source.root
        if not (folder.is_dir() and self.has_pixels) or (root and root.samefile(folder)):
            return self._search(table, cells, trusts_moves=trusts_moves)
        names, _ = sort_files(folder_tree(folder, list_files(folder)))
        targets = Locator(Source.of_names(names, folder))._search(
            table, cells, trusts_moves=trusts_moves
        )
        return {index: self._target_of(folder / t.name) for index, t in targets.items()}

    def _search(
        self, table: LabelTable, cells: _Cells, folder: str = "", trusts_moves: bool = False
    ) -> Targets:
        targets = self._exact(cells)
        if folder:
            targets |= self._exact(cells, folder)
        return targets | self._by_ending(table, cells, targets, folder, trusts_moves)

    def _exact(self, cells: _Cells, folder: str = "") -> Targets:
        names = {index: self.finder.exact(cell, folder) for index, cell in cells.items()}
        return {index: Target(name) for index, name in names.items() if name}

    def _by_ending(
        self,
        table: LabelTable,
        cells: _Cells,
        found: Targets,
        folder: str = "",
        trusts_moves: bool = False,
    ) -> Targets:
        """For the rows that are not `found` yet."""
        by_move: dict[Move | None, dict[int, list[str]]] = defaultdict(dict)
        for index in sorted(cells.keys() - found.keys()):
            names, move = self.finder.by_ending(cells[index], folder)
            if names:
                by_move[move][index] = names
        candidates = by_move.pop(None, {})
        unmoved = [cells[index] for index in (*found, *candidates)]
        for move in likeliest([move for move in by_move if move], self.finder):
            index, names = next(iter(by_move[move].items()))
            absolute = is_absolute(cells[index])
            others_work = any(is_absolute(cell) == absolute for cell in unmoved)
            if not (trusts_moves or is_plausible(move, self.finder, absolute, others_work)):
                continue
            candidates |= by_move[move]
            if not (trusts_moves or keeps_root(move, self.finder)):
                log.warning(
                    f"The paths in {table.path} were written for another folder: "
                    f"{some_of([cells[index]])} is taken for {some_of(names[:1])}."
                )
        return {
            index: Target(self._only(table, table.rows[index], names))
            for index, names in candidates.items()
        }

    def _only(self, table: LabelTable, row: Row, names: list[str]) -> str:
        if len(names) > 1:
            split = row.split or _split_in(table.path.stem)
            of_split = [n for n in names if self.source.splits[self._index_of[n]] == split]
            if len(of_split) != 1:
                raise HomelearnError(
                    f"{table.where(row)}: '{some_of([row.path])}' could be any of "
                    f"{some_of(names)}. Give more of its path, or --paths-from its folder."
                )
            return of_split[0]
        return names[0]

    def _target_of(self, file: PathLike) -> Target:
        name = self.finder.name_of(os.fspath(file))
        return Target(name) if name else Target(os.path.abspath(file), is_outside=True)

    def _image_cells(self, table: LabelTable) -> _Cells:
        """Each row's path, without any ending that names a tile."""
        return {
            index: row.path if self.is_whole_image(row.path) else split_tile_name(row.path)[0]
            for index, row in enumerate(table.rows)
        }

    @cached_property
    def _index_of(self) -> dict[str, int]:
        """From each whole image's name to its index in the source, or to that of a tile of it."""
        return {name: index for index, name in enumerate(self.source.image_names)}


def _with_tiles(targets: Targets, table: LabelTable, cells: _Cells) -> Targets:
    for index, target in targets.items():
        corner = table.rows[index].path[len(cells[index]) :]
        if corner:
            targets[index] = target._replace(name=target.name + corner, is_whole=False)
    return targets


def _split_in(name: str) -> Split | None:
    split_name = split_of(name)
    return split_name.split if split_name else None
