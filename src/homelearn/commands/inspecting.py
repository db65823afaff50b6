"""`inspect`: what would be read, and what left out."""

from typing import Unpack

from homelearn.data.inspection import Inspection, inspect_source
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.sources.opening import open_source
from homelearn.settings.sections import OPTIONS


def inspect(
    data: object, *, tile: int = 0, axes: str = "auto", **table: Unpack[TableKeywords]
) -> Inspection:
    """The images of `data` with their classes, splits and sizes, from the files' headers."""
    order = OPTIONS["axes"].checked(axes)
    size = OPTIONS["tile"].checked(tile)
    source = open_source(data, size, order, table=TableOptions.of(table), reports=False)
    return inspect_source(source, order)
