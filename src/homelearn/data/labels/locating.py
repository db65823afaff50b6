"""Which image each row of a label table names. docs/labels.md has the same rules.

A table is read twice: as one about DATA, and as one about its home, the folder that it lies in.
Where the two readings name different files, one is chosen for all rows, or the table is refused.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from homelearn.core.files import PathLike
from homelearn.core.text import some_of
from homelearn.data.images.decode import is_file, opened
from homelearn.data.labels.finder import ImageFinder, plain_path
from homelearn.data.labels.homes import named_split, nearby_files, split_folder
from homelearn.data.labels.matching import Cells, Match, match_paths
from homelearn.data.labels.options import TableOptions
from homelearn.data.labels.table import LabelTable, read_table
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.sorting import sort_files
from homelearn.data.sources.source import Source
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.data.sources.trees import folder_tree, list_files
from homelearn.errors import HomelearnError


class Target(NamedTuple):
    name: str
    """In DATA, or the absolute path of a file outside it."""
    is_outside: bool = False
    is_whole: bool = True
    """False for one tile."""
    is_moved: bool = False
    """Whether the path was written for another folder."""


Targets = dict[int, Target]
"""By the row's index. A row that names nothing has none."""
Located = tuple[LabelTable, Targets]
_Reading = dict[int, Match]


@dataclass(frozen=True)
class Locator:
    source: Source
    has_pixels: bool = True
    """Ready embeddings have none, and so cannot take in files outside them."""
    _listings: dict[tuple[Path, bool], ImageFinder] = field(default_factory=dict)

    @cached_property
    def finder(self) -> ImageFinder:
        """An archive, or a file of embeddings, stands for the folder of its name."""
        stand_in = Path(self.source.description).name.partition(".")[0]
        return ImageFinder(list(self._index_of), self.source.root, stand_in)

    def is_whole_image(self, name: str) -> bool:
        return name in self._index_of

    def located(self, table: LabelTable, content: bytes, options: TableOptions) -> Located:
        """A table that the user named. If its `id` names no image, a column of files may."""
        targets = self.locate(table, options.paths_from)
        if not targets and table.columns.other_path is not None:
            options = replace(options, path_column=table.titles[table.columns.other_path])
            return self.located(read_table(table.path, content, options), content, options)
        return table, targets

    def locate(self, table: LabelTable, paths_from: PathLike | None = None) -> Targets:
        cells = self._image_cells(table)
        if paths_from is not None:
            if not os.path.exists(paths_from):
                raise HomelearnError(f"--paths-from {paths_from} does not exist.")
            reading = self._under(Path(paths_from), cells, is_vouched=True)
        else:
            in_data = match_paths(self.finder, cells)
            at_home = self._at_home(table.path, cells, in_data) if self.has_pixels else {}
            reading = self._chosen(table, in_data, at_home)
            for index, match in at_home.items():
                if match.is_sure and os.path.isabs(cells[index]):
                    reading[index] = match
        return self._targets(table, cells, reading)

    def locate_within(self, table: LabelTable, folder: str) -> Targets:
        """For a table that was found in `folder` of DATA, which is then surely its home."""
        cells = self._image_cells(table)
        reading = match_paths(self.finder, cells, folder)
        for index in cells.keys() - reading.keys():
            name = self.finder.exact(cells[index])
            if name:
                reading[index] = Match([name])
        return self._targets(table, cells, reading)

    def _at_home(self, table: Path, cells: Cells, in_data: _Reading) -> _Reading:
        beside = self._beside(table.parent, cells, in_data)
        rest = {index: cell for index, cell in cells.items() if index not in beside}
        if not rest:
            return beside
        home = split_folder(table)
        if home:
            named = self._under(home, rest)
            return {index: match._replace(is_sure=True) for index, match in named.items()} | beside
        if not beside and not in_data:
            return self._under(table.parent, rest)
        root = self.source.root
        if root and root.resolve().is_relative_to(table.parent.resolve()):
            return beside
        # The table may lie in a folder of any size, such as the user's own.
        nearby = self._under(table.parent, rest, is_shallow=True)
        return {index: match for index, match in nearby.items() if not match.is_moved} | beside

    def _beside(self, folder: Path, cells: Cells, in_data: _Reading) -> _Reading:
        """The files that the paths lead to exactly from `folder`."""
        is_root = self.source.root is not None and self.source.root.resolve() == folder.resolve()
        reading = {}
        for index, cell in cells.items():
            if is_root and index in in_data and in_data[index].is_sure:
                reading[index] = in_data[index]
                continue
            files = (os.path.join(folder, path) for path in dict.fromkeys((cell, plain_path(cell))))
            file = next(filter(os.path.isfile, files), None)
            if file:
                reading[index] = Match([self._name_of(file)], is_sure=True)
        return reading

    def _under(
        self, folder: Path, cells: Cells, is_shallow: bool = False, is_vouched: bool = False
    ) -> _Reading:
        """The paths as those of the images in `folder`, which may be DATA or a part of it."""
        if not (folder.is_dir() and self.has_pixels):
            return match_paths(self.finder, cells, "", is_vouched)
        beside = self._beside(folder, cells, {}) if is_vouched else {}
        root = self.source.root
        if root and root != Path() and folder.resolve().is_relative_to(root.resolve()):
            parts = folder.resolve().relative_to(root.resolve()).parts
            inside = "".join(f"{part}/" for part in parts)
            return match_paths(self.finder, cells, inside, is_vouched) | beside
        if (folder, is_shallow) not in self._listings:
            files = nearby_files(folder) if is_shallow else list_files(folder)
            images = files if is_shallow else sort_files(folder_tree(folder, files))[0]
            self._listings[folder, is_shallow] = ImageFinder(images, folder)
        reading = match_paths(self._listings[folder, is_shallow], cells, "", is_vouched)
        for index, match in reading.items():
            names = [self._name_of(os.path.join(folder, name)) for name in match.names]
            reading[index] = match._replace(names=names)
        return reading | beside

    def _chosen(self, table: LabelTable, in_data: _Reading, at_home: _Reading) -> _Reading:
        """Where names repeat between folders, a missing file must not become the other's."""
        in_both = sorted(in_data.keys() & at_home.keys())
        differing = [index for index in in_both if in_data[index].names != at_home[index].names]
        if not differing:
            return in_data | at_home
        contested = [i for i in differing if not _is_surer(at_home[i], in_data[i])]
        if not contested:
            exact = {index: match for index, match in in_data.items() if match.is_sure}
            return exact | at_home
        if self._are_copies({in_data[i].names[0]: at_home[i].names[0] for i in contested}):
            return at_home | in_data

        of_data = {i: match for i, match in at_home.items() if self.is_whole_image(match.names[0])}
        only_in_data = len(in_data.keys() - at_home.keys())
        only_at_home = len(at_home.keys() - in_data.keys() - of_data.keys())
        if only_in_data > max(len(contested), only_at_home):
            return in_data | {i: match for i, match in of_data.items() if i not in contested}
        if only_at_home > len(contested):
            return at_home
        first = contested[0]
        root = self.source.root
        in_root = os.path.join(root or self.source.description, in_data[first].names[0])
        raise HomelearnError(
            f"{table.where(table.rows[first])} is ambiguous: it names both {some_of([in_root])} "
            f"and {some_of([Path(root or '', at_home[first].names[0])])}, which differ. "
            "Give --paths-from the folder that the table is about."
        )

    def _are_copies(self, others: Mapping[str, str]) -> bool:
        """Whether each of these images of DATA has the bytes of the other file."""
        root = self.source.root
        indices = sorted(self._index_of[name] for name in others)
        names = [self.source.image_names[index] for index in indices]
        items = (root / name for name in names) if root else self.source.fetch(indices)
        for name, item in zip(names, items, strict=True):
            if not is_file(item):
                return False
            with suppress(OSError), opened(item) as file:
                if file.read() == Path(root or "", others[name]).read_bytes():
                    continue
            return False
        return True

    def _targets(self, table: LabelTable, cells: Cells, reading: _Reading) -> Targets:
        targets = {}
        for index, match in sorted(reading.items()):
            name = match.names[0] if len(match.names) == 1 else self._of_split(table, index, match)
            corner = table.rows[index].path[len(cells[index]) :]
            is_outside = not self.is_whole_image(name)
            if not (is_outside and name in self._without_tiles):
                targets[index] = Target(name + corner, is_outside, not corner, match.is_moved)
        return targets

    def _of_split(self, table: LabelTable, index: int, match: Match) -> str:
        row = table.rows[index]
        split = row.split or named_split(table.path.stem)
        inside = filter(self.is_whole_image, match.names)
        names = [name for name in inside if self.source.splits[self._index_of[name]] == split]
        if len(names) != 1:
            raise HomelearnError(
                f"{table.where(row)}: '{some_of([row.path])}' could be any of "
                f"{some_of(match.names)}. Give more of its path, or --paths-from its folder."
            )
        return names[0]

    def _name_of(self, file: str) -> str:
        return self.finder.name_of(file) or os.path.abspath(file)

    def _image_cells(self, table: LabelTable) -> Cells:
        """Each row's path, without any ending that names a tile."""
        return {
            index: row.path if self.is_whole_image(row.path) else split_tile_name(row.path)[0]
            for index, row in enumerate(table.rows)
        }

    @cached_property
    def _without_tiles(self) -> set[str]:
        """The absolute paths of DATA's files that were tried, and gave no image."""
        return {
            os.path.abspath(os.path.join(self.source.root or "", name))
            for name, cause in self.source.left_out.items()
            if cause.reason in (Reason.UNREADABLE, Reason.BACKGROUND)
        }

    @cached_property
    def _index_of(self) -> dict[str, int]:
        """From each whole image's name to its index in the source, or to that of a tile of it."""
        return {name: index for index, name in enumerate(self.source.image_names)}


def _is_surer(at_home: Match, in_data: Match) -> bool:
    """A whole path beats the end of one, and one image beats several that include it."""
    if in_data.is_sure:
        return False
    is_only_moved = in_data.is_moved and not at_home.is_moved
    return at_home.is_sure or is_only_moved or set(at_home.names) < set(in_data.names)
