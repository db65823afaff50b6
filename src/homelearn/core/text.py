"""Users' names, and counts, as plain text."""

from collections.abc import Container, Sequence


def printable(text: object) -> str:
    """`text` with control characters, and bytes that were never Unicode, spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def some_of(names: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(printable(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else `name_2`, and so on."""
    unused = name
    number = 1
    while unused in taken:
        number += 1
        unused = f"{name}_{number}"
    return unused


def counted(count: int, noun: str) -> str:
    """As in "1 image" and "1,200 images". The noun's plural must be its singular with an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
