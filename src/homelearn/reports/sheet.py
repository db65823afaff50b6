"""Contact sheets: galleries in one HTML file, without scripts or network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from homelearn.reports.page import templates


@dataclass(frozen=True)
class Gallery:
    title: str
    note: str
    rows: Sequence[Sequence[tuple[int, str]]]
    """Each image's index, and a caption."""


def render_sheet(
    title: str,
    note: str,
    galleries: Sequence[Gallery],
    names: Sequence[str],
    pictures: Mapping[int, str],
) -> bytes:
    template = templates().get_template("sheet.html")
    page = template.render(
        title=title, note=note, galleries=galleries, names=names, pictures=pictures
    )
    return page.encode(errors="backslashreplace")
