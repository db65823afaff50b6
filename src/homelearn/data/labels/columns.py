"""Which column of a label table holds the paths, the labels, and each other role."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from homelearn.core.text import some_of
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.sorting import IMAGE_SUFFIXES
from homelearn.errors import HomelearnError, NotImages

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
    "label_source": ["labelsource"],
}
SOURCE_TITLE = "label_source"
PREDICTION_TITLES = ["path", "class", "confidence", "familiar"]
# These may as well number the rows.
_WEAK_PATH_TITLES = ("id", "name")
# What Label Studio and pandas add to a table.
_BOOKKEEPING = {"", "unnamed0", "agreement", "annotationid", "annotator"}
_BOOKKEEPING |= {"createdat", "updatedat", "leadtime"}
# Its titles are classes, whatever they say.
_ROBOFLOW = "_classes.csv"
_NOT_THE_IMAGE = re.compile("mask|seg|annot|thumb")
_FLAGS = {"": False, "0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
# Among this many labels, some class would have come twice.
_FEWEST_CAPTIONS = 20


class NoLabelTable(NotImages):
    """It lacks the columns of one."""


@dataclass(frozen=True)
class Columns:
    path: int
    label: int | None = None
    split: int | None = None
    group: int | None = None
    label_source: int | None = None
    one_hot: dict[int, str] = field(default_factory=dict)
    """The class of each such column, where there is none of labels."""
    other_path: int | None = None
    """A column of files, where that of the paths may only number the rows."""
    unused: Sequence[str] = ()
    """The titles without a role, where no labels were found."""

    @property
    def has_labels(self) -> bool:
        return self.label is not None or bool(self.one_hot)


def plain_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def title_among(wanted: str, titles: Collection[str]) -> str | None:
    """As it is spelled, or else the only one that differs just in case and punctuation."""
    if wanted in titles:
        return wanted
    alike = [title for title in titles if plain_title(title) == plain_title(wanted)]
    return alike[0] if len(alike) == 1 else None


def is_label_title(title: str) -> bool:
    return plain_title(title) in _TITLES["label"]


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
    path: Path, titles: list[str], cells: Cells, options: TableOptions, may_infer: bool
) -> Columns:
    """By the options, then by the titles, then, if it `may_infer`, by what the columns hold."""
    plain = [plain_title(title) for title in titles]
    given = _given_roles(path, titles, options)
    if path.name == _ROBOFLOW and not given and _hold_flags(cells, range(1, len(titles))):
        return Columns(path=0, one_hot=dict(enumerate(titles[1:], 1)))
    telling = _without_bookkeeping(plain)
    untaken = set(telling).difference(given.values())
    roles = roles_by_title([title if i in untaken else "" for i, title in enumerate(titles)])
    roles |= given
    for role, index in roles.items():
        if role not in given and plain.count(plain[index]) > 1:
            raise HomelearnError(f"{path} has two {role} columns named '{plain[index]}'.")

    free = [index for index in telling if index not in roles.values()]
    of_files = [i for i in free if _holds_files(cells, i) and not _NOT_THE_IMAGE.search(plain[i])]
    has_known_title = bool(roles)
    is_pair = len(telling) - ("label_source" in roles) == 2
    other_path = None
    if "path" in roles:
        is_weak = "path" not in given and plain[roles["path"]] in _WEAK_PATH_TITLES
        other_path = of_files[0] if is_weak and len(of_files) == 1 else None
    elif may_infer and (len(of_files) == 1 or (free and is_pair)):
        # Of two columns, the paths are the more varied.
        roles["path"] = max(of_files or free, key=lambda index: len({row[index] for row in cells}))
        free.remove(roles["path"])
    else:
        raise _unknown_column(path, titles, "path")
    columns = Columns(roles["path"], roles.get("label"), roles.get("split"), roles.get("group"))
    columns = replace(columns, label_source=roles.pop("label_source", None), other_path=other_path)
    if columns.label is not None or not options.needs_labels:
        return columns

    one_hot = _one_hot_columns(titles, cells, [columns.path, *given.values()])
    if one_hot:
        split = None if columns.split in one_hot else columns.split
        group = None if columns.group in one_hot else columns.group
        return replace(columns, split=split, group=group, one_hot=one_hot)
    free = [index for index in free if index != other_path]
    if len(roles) > 1:
        return replace(columns, unused=[titles[index] for index in free])
    if may_infer and len(free) == 1:
        # A first row whose label comes again is no header.
        is_header = has_known_title or all(row[free[0]].strip() != titles[free[0]] for row in cells)
        if is_header and _holds_classes(cells, free[0]):
            return replace(columns, label=free[0])
    raise _unknown_column(path, titles, "label")


def _without_bookkeeping(plain: list[str]) -> list[int]:
    ignored = set(_BOOKKEEPING)
    # Label Studio numbers its tasks under `id`, and may have imported a `label` beside the answer.
    if "annotationid" in plain:
        ignored |= {"id", "label", "class"} if "choice" in plain else {"id"}
    return [index for index, title in enumerate(plain) if title not in ignored]


def _given_roles(path: Path, titles: list[str], options: TableOptions) -> dict[str, int]:
    roles = {}
    for role, wanted in options.columns.items():
        title = title_among(wanted, titles)
        if title is not None:
            roles[role] = titles.index(title)
        elif options.must_apply:
            raise HomelearnError(
                f"--{role}-column is {wanted!r}, and {path} has only {some_of(titles, 20)}."
            )
    if "label" in roles and roles["label"] == roles.get("path"):
        raise HomelearnError("--path-column and --label-column name the same column.")
    return roles


def _one_hot_columns(titles: list[str], cells: Cells, taken: list[int]) -> dict[int, str]:
    """Columns of 0 and 1. Where most rows have no 1, they are flags such as `blurred`."""
    columns = [
        index
        for index, title in enumerate(titles)
        if title
        and index not in taken
        and _hold_flags(cells, [index])
        and any(row[index].strip() for row in cells)
    ]
    filled = [row for row in cells if any(row[index].strip() for index in columns)]
    marked = sum(any(is_marked(row[index]) for index in columns) for row in filled)
    if len(columns) < 2 or 2 * marked < len(filled):
        return {}
    return {index: titles[index] for index in columns}


def _hold_flags(cells: Cells, columns: Sequence[int]) -> bool:
    return all(row[index].strip().lower() in _FLAGS for row in cells for index in columns)


def _holds_files(cells: Cells, column: int) -> bool:
    return bool(cells) and all(_is_file_name(row[column]) for row in cells)


def _holds_classes(cells: Cells, column: int) -> bool:
    """Not if it holds files, or captions: many texts of several words, no two alike."""
    labels = [row[column].strip() for row in cells if row[column].strip()]
    are_distinct = len(set(labels)) == len(labels) >= _FEWEST_CAPTIONS
    are_captions = are_distinct and all(" " in label for label in labels)
    return not (are_captions or _holds_files(cells, column))


def _is_file_name(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def _unknown_column(path: Path, titles: list[str], role: str) -> NoLabelTable:
    return NoLabelTable(
        f"{path} needs a header row with a '{role}' column, and has {some_of(titles, 20)}. "
        f"If one of these holds the {role}s, name it with --{role}-column."
    )
