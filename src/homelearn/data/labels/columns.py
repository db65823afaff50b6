"""Which column of a label table holds the paths, the labels, the splits and the groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from homelearn.core.text import some_of
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.sorting import IMAGE_SUFFIXES
from homelearn.errors import HomelearnError

Cells = Sequence[Sequence[str]]
"""The rows under the header."""

# For each role, the titles that fill it, best first, without case and punctuation.
_TITLES = {
    "path": [
        *"path filepath imagepath filename file image img imagename imageid".split(),
        *"imgpath imgname imgid imagefile imageurl idcode id name".split(),
    ],
    "label": "label class classname category target labels choice labelname classid".split(),
    "split": "split subset set".split(),
    "group": "group groupid patient patientid slide slideid scene sceneid".split(),
}
# These may as well number the rows, as Label Studio's `id` does.
_WEAK_PATH_TITLES = ("id", "name")
# What Label Studio and pandas add to a table.
_BOOKKEEPING = {"", "unnamed0", "agreement", "annotationid", "annotator"}
_BOOKKEEPING |= {"createdat", "updatedat", "leadtime"}
_NOT_THE_IMAGE = re.compile("mask|seg|annot|thumb")
_FLAGS = {"": False, "0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
# Among this many labels, some class would have come twice.
_FEWEST_CAPTIONS = 20


class NoLabelTable(HomelearnError):
    """It lacks the columns of one."""


@dataclass(frozen=True)
class Columns:
    path: int
    label: int | None = None
    split: int | None = None
    group: int | None = None
    one_hot: dict[int, str] = field(default_factory=dict)
    """The class of each such column, where there is none of labels."""

    @property
    def has_labels(self) -> bool:
        return self.label is not None or bool(self.one_hot)


def plain_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def is_marked(cell: str) -> bool:
    return _FLAGS[cell.strip().lower()]


def roles_by_title(titles: Sequence[str]) -> dict[str, int]:
    plain = [plain_title(title) for title in titles]
    roles = {}
    for role, known in _TITLES.items():
        best = next((title for title in known if title in plain), None)
        if best:
            roles[role] = plain.index(best)
    return roles


def find_header(rows: list[list[str]], options: TableOptions) -> int | None:
    """Title lines may come first. The header is the row that shows most surely that it is one."""
    given = {plain_title(title) for title in options.columns.values()}
    widest = max(sum(map(bool, cells)) for cells in rows)

    def sureness(cells: list[str]) -> int:
        filled = sum(map(bool, cells))
        if filled < 2 or any(map(_is_file_name, cells)):
            return 0
        roles = roles_by_title(cells)
        if given.intersection(map(plain_title, cells)):
            return 4
        if "path" in roles:
            return 3 if len(roles) > 1 else 2
        # With the wrong delimiter, only a few rows split. pandas gives its index no title.
        is_full = len(cells) == len(rows[-1]) and sum(map(bool, cells[1:])) >= widest - 1
        # Ids have digits, and titles seldom do.
        return int(is_full and not re.search(r"\d", "".join(cells)))

    # Below a row that names a file, there is no header.
    above = next(
        (index for index, cells in enumerate(rows) if any(map(_is_file_name, cells))), None
    )
    scores = [sureness(cells) for cells in rows[:above]]
    return scores.index(max(scores)) if any(scores) else None


def find_columns(
    path: Path, titles: list[str], cells: Cells, options: TableOptions, may_infer_labels: bool
) -> Columns:
    """By the options, then by the titles, then by what the columns hold."""
    plain = [plain_title(title) for title in titles]
    given = _given_roles(path, titles, options)
    untaken = ["" if index in given.values() else title for index, title in enumerate(titles)]
    roles = roles_by_title(untaken) | given
    for role, index in roles.items():
        if role not in given and plain.count(plain[index]) > 1:
            raise HomelearnError(f"{path} has two {role} columns named '{plain[index]}'.")

    # Label Studio numbers its tasks under `id`. Elsewhere that title may head paths or labels.
    ignored = _BOOKKEEPING | {"id"} if "annotationid" in plain else _BOOKKEEPING
    telling = [index for index, title in enumerate(plain) if title not in ignored]
    if "path" not in given and ("path" not in roles or plain[roles["path"]] in _WEAK_PATH_TITLES):
        roles |= _path_by_content(plain, cells, telling, roles)
    if "path" not in roles:
        raise _unknown_column(path, titles, "path")
    if "label" in roles:
        return Columns(**roles)  # type: ignore[arg-type]

    one_hot = _one_hot_columns(titles, cells, [roles["path"], *given.values()])
    if one_hot:
        roles = {role: index for role, index in roles.items() if index not in one_hot}
        return Columns(**roles, one_hot=one_hot)
    others = [index for index in telling if index != roles["path"]]
    is_alone = len(others) == 1 and len(roles) == 1
    if may_infer_labels and is_alone and _holds_classes(titles, cells, others[0]):
        return Columns(roles["path"], label=others[0])
    if len(roles) == 1:
        raise _unknown_column(path, titles, "label")
    return Columns(**roles)  # type: ignore[arg-type]


def _given_roles(path: Path, titles: list[str], options: TableOptions) -> dict[str, int]:
    roles = {}
    for role, wanted in options.columns.items():
        alike = [title for title in titles if plain_title(title) == plain_title(wanted)]
        if wanted in titles or len(alike) == 1:
            roles[role] = titles.index(wanted if wanted in titles else alike[0])
        elif options.must_apply:
            raise HomelearnError(
                f"--{role}-column is {wanted!r}, and {path} has only {some_of(titles, 20)}."
            )
    if "label" in roles and roles["label"] == roles.get("path"):
        raise HomelearnError("--path-column and --label-column name the same column.")
    return roles


def _path_by_content(
    plain: list[str], cells: Cells, telling: list[int], roles: dict[str, int]
) -> dict[str, int]:
    """The one column of file names. Or, of two columns without a known title, the more varied."""
    taken = [index for role, index in roles.items() if role != "path"]
    free = [index for index in telling if index not in taken]
    of_files = [
        index
        for index in free
        if cells and _is_file_name(cells[0][index]) and not _NOT_THE_IMAGE.search(plain[index])
    ]
    if len(of_files) == 1:
        return {"path": of_files[0]}
    if "path" not in roles and (len(free) == 1 or len(telling) == len(free) == 2):
        return {"path": max(free, key=lambda index: len({row[index] for row in cells}))}
    return {}


def _one_hot_columns(titles: list[str], cells: Cells, taken: list[int]) -> dict[int, str]:
    """Columns of 0 and 1. Where most rows have no 1, they are flags such as `blurred`."""
    columns = [
        index
        for index, title in enumerate(titles)
        if title
        and index not in taken
        and all(row[index].strip().lower() in _FLAGS for row in cells)
        and any(row[index].strip() for row in cells)
    ]
    filled = [row for row in cells if any(row[index].strip() for index in columns)]
    marked = sum(any(is_marked(row[index]) for index in columns) for row in filled)
    if len(columns) < 2 or 2 * marked < len(filled):
        return {}
    return {index: titles[index] for index in columns}


def _holds_classes(titles: list[str], cells: Cells, column: int) -> bool:
    """Not if it holds captions or files, or if its title is a label, so that there is no header."""
    labels = [row[column].strip() for row in cells if row[column].strip()]
    are_captions = len(set(labels)) == len(labels) >= _FEWEST_CAPTIONS
    return not (are_captions or titles[column] in labels or any(map(_is_file_name, labels[:1])))


def _is_file_name(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def _unknown_column(path: Path, titles: list[str], role: str) -> NoLabelTable:
    return NoLabelTable(
        f"{path} needs a header row with a '{role}' column, and has {some_of(titles, 20)}. "
        f"If one of these holds the {role}s, name it with --{role}-column."
    )
