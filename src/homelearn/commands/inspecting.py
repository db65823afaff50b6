"""`inspect`: what would be read, and what left out."""

from homelearn.data.inspection import Inspection, inspect_source
from homelearn.data.sources.opening import open_source
from homelearn.settings.sections import OPTIONS


def inspect(data: object, *, tile: int = 0, axes: str = "auto") -> Inspection:
    """The images of `data` with their classes, splits and sizes, from the files' headers."""
    order = OPTIONS["axes"].checked(axes)
    return inspect_source(open_source(data, OPTIONS["tile"].checked(tile), order), order)
