"""Users' names as plain text."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """`text` with control characters, and bytes that were never Unicode, spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def some_of(names: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(printable(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
