"""What commands and tasks return: typed figures that show well in a terminal and a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

from homelearn.core.text import printable

Table = Sequence[Sequence[object]]
"""A header, then rows."""
Blocks = list[str | Table]
NO_KEY = {"is_key": False}
"""The metadata of a field that is only an attribute."""


class Shown:
    def blocks(self) -> Blocks:
        """The paragraphs and tables that people see."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(_as_text(block) for block in self.blocks())

    def _repr_html_(self) -> str:
        return "".join(_as_html(block) for block in self.blocks())


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Result(Shown, dict[str, Any]):
    """Its fields are attributes, and keys as `--json` prints them. An unset field has no key."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True, eq=False, repr=False)

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_unset = value is None and field.default is None
            if not is_unset and field.metadata.get("is_key", True):
                self[field.name] = value

    def to_dict(self) -> dict[str, Any]:
        return {
            key: value.to_dict() if isinstance(value, Result) else value
            for key, value in self.items()
        }


def _as_text(block: str | Table) -> str:
    if isinstance(block, str):
        return printable(block)
    rows = [[printable(cell) for cell in row] for row in block]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        aligned = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        lines.append("   ".join([name.ljust(widths[0]), *aligned]))
    return "\n".join(lines)


def _as_html(block: str | Table) -> str:
    if isinstance(block, str):
        return _tag("p", block)
    rows = ""
    for index, row in enumerate(block):
        tag = "th" if index == 0 else "td"
        cells = "".join(_tag(tag, cell) for cell in row)
        rows += f"<tr>{cells}</tr>"
    return f"<table>{rows}</table>"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{html.escape(printable(text))}</{name}>"
