"""Contact sheets of a collection's images."""

from collections.abc import Sequence
from pathlib import Path

from homelearn.collection.images import Collection
from homelearn.core.ledger import write_aside
from homelearn.reports.sheet import Gallery, render_sheet


def sheet(collection: Collection, title: str, note: str, galleries: Sequence[Gallery]) -> bytes:
    shown = [index for gallery in galleries for row in gallery.rows for index, _ in row]
    pictures = collection.thumbnails(shown)
    return render_sheet(title, note, galleries, collection.embedded.paths, pictures)


def write_sheet_beside(table: Path, page: bytes) -> Path:
    return write_aside(table.with_suffix(".html"), page)
