"""What commands and tasks return: typed figures that show well in a terminal and a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

from homelearn.core.text import printable

Table = Sequence[Sequence[object]]
"""A header, then rows."""
Blocks = list[str | Table]


class Shown:
    def blocks(self) -> Blocks:
        """The paragraphs and tables that people see."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(printable(b) if isinstance(b, str) else _text(b) for b in self.blocks())

    def _repr_html_(self) -> str:
        return "".join(_tag("p", b) if isinstance(b, str) else _html(b) for b in self.blocks())


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Result(Shown, dict[str, Any]):
    """Its fields are attributes, and keys as `--json` prints them. An unset field has no key."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True, eq=False, repr=False)

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                self[field.name] = value

    def to_dict(self) -> dict[str, Any]:
        return {k: v.to_dict() if isinstance(v, Result) else v for k, v in self.items()}


def _text(table: Table) -> str:
    rows = [list(map(printable, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def _html(table: Table) -> str:
    rows = ("".join(_tag("td" if n else "th", c) for c in row) for n, row in enumerate(table))
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{html.escape(printable(text))}</{name}>"
