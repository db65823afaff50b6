"""A tile in users' tables and in our outputs, where only text can stand: `slide.tif#x=512,y=0`."""

import re

_CORNER = re.compile(r"#x=\d+,y=\d+\Z")


def tile_name(image: str, left: int, top: int) -> str:
    return f"{image}#x={left},y={top}"


def split_tile_name(name: str) -> tuple[str, str]:
    """The image's name, and the ending that tells which tile, or "" for a whole image."""
    corner = _CORNER.search(name) if "#" in name else None
    return (name[: corner.start()], corner[0]) if corner else (name, "")
