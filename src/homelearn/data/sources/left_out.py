"""Why a file is no image of its set."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from homelearn.core.messages import log
from homelearn.core.text import some_of


class Reason(Enum):
    NOT_AN_IMAGE = "not an image"
    ARCHIVE = "an archive beside the images"
    MASK = "a mask or an annotation of another image"
    REPEATED = "in a folder that repeats the set"
    PART = "planes of the image in another file"
    UNKNOWN_FORMAT = "an image in a format that cannot be read"
    UNREADABLE = "unreadable"
    OTHER_BANDS = "of another number of bands"
    BACKGROUND = "all its tiles are empty background"


@dataclass(frozen=True)
class LeftOut:
    reason: Reason
    detail: str = ""
    """What is particular to this file, such as a decoder's message."""

    def __str__(self) -> str:
        return self.detail or self.reason.value


def report_left_out(left_out: Mapping[str, LeftOut]) -> None:
    names_by_cause = defaultdict(list)
    for name, cause in left_out.items():
        names_by_cause[cause].append(name)
    for cause, names in names_by_cause.items():
        report = log.info if cause.reason is Reason.NOT_AN_IMAGE else log.warning
        report(f"Left out, {len(names):,}: {cause}: {some_of(names)}")
