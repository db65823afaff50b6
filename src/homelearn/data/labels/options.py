"""What a user may say of a label table, where its headers and paths do not tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from homelearn.core.files import PathLike
from homelearn.errors import HomelearnError


class TableKeywords(TypedDict, total=False):
    """As the public functions take them."""

    path_column: str
    label_column: str
    group_column: str
    paths_from: PathLike
    as_classes: bool


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    paths_from: PathLike | None = None
    as_classes: bool = False
    must_apply: bool = True
    """False for a table that is read beside the one that these options are about."""
    needs_labels: bool = True
    """False for a table of images that are only to be classified."""

    @property
    def columns(self) -> dict[str, str]:
        """The title that was given for each role."""
        titles = {"path": self.path_column, "label": self.label_column, "group": self.group_column}
        return {role: title for role, title in titles.items() if title is not None}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        unknown = [name for name in keywords if name not in HELP]
        if unknown:
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        return cls(**keywords)

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        """Removes them from other options."""
        return cls(**{name: keywords.pop(name) for name in HELP if name in keywords})

    def check_unused(self, description: str) -> None:
        """Call it where there is no table."""
        given = [name for name in HELP if getattr(self, name) not in (None, False)]
        if given and self.must_apply:
            raise HomelearnError(
                f"{flag_of(given[0])} is about a label table, and {description} has none."
            )


NO_OPTIONS = TableOptions()
HELP = {
    "path_column": "the header of the column that names the images",
    "label_column": "the header of the column that holds the labels",
    "group_column": "the header of the column whose groups are held out whole",
    "paths_from": "the folder that the table's paths lead from",
    "as_classes": "take the labels as classes, though they look like measurements or lists",
}


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"
