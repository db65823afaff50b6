"""Telling a column of classes from one of measurements, or of lists."""

import re
from collections import Counter
from collections.abc import Iterable

from homelearn.core.text import some_of

# A number with a fraction, and perhaps a unit. Whole numbers are the usual names of classes.
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)? ?[^\d.,]{0,4}", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d+ ?[^\d.,]{0,4}")
# Doses and grades are fractions too, but they are few, and each comes again and again.
_FEWEST_MEASUREMENTS = 5
_MOST_GRADES = 20
_BRACKETED = re.compile(r"[\[({]\s*(['\"]).+\1\s*,\s*\1.+\1\s*[\])}]")
# "orange juice" may well stand beside "orange" and "juice".
_FEWEST_SPACED_LISTS = 3


def classes_flaw(labels: Iterable[str | None], where: str) -> str:
    """Why the labels are plainly no classes, or ""."""
    counts = Counter(filter(None, labels))
    for kind, examples in (("measurements", _measurements(counts)), ("lists", _lists(counts))):
        if examples:
            return (
                f"The labels of {where} look like {kind}, such as {some_of(examples[:3])}, and "
                f"would make {len(counts)} classes. An image takes one class. Give --label-column "
                "if another column holds that, or --as-classes if these are the classes."
            )
    return ""


def _measurements(counts: Counter[str]) -> list[str]:
    fractions = [label for label in counts if _FRACTION.fullmatch(label)]
    numbers = len(fractions) + sum(bool(_WHOLE.fullmatch(label)) for label in counts)
    # A few cells may say "unknown".
    if 4 * numbers < 3 * len(counts) or 3 * len(fractions) < numbers:
        return []
    singles = sum(count == 1 for count in counts.values())
    seldom_repeat = numbers >= _FEWEST_MEASUREMENTS and 2 * singles >= counts.total()
    return fractions if seldom_repeat or numbers > _MOST_GRADES else []


def _lists(counts: Counter[str]) -> list[str]:
    """Labels whose parts are labels too. In "Tomato, blight", neither part stands alone."""
    alone = {label.casefold() for label in counts}

    def parts(label: str, separators: str) -> set[str]:
        return {part.strip() for part in re.split(f"[{separators}]", label.casefold())} - {""}

    def is_list(label: str) -> bool:
        if _BRACKETED.fullmatch(label) or len(parts(label, ",+&") & alone) > 1:
            return True
        # These two are seldom part of a name, so one known part is enough.
        listed = parts(label, ";|")
        return len(listed) > 1 and any(uses[part] > 1 for part in listed)

    uses = Counter(part for label in counts for part in parts(label, ";|"))
    spaced = [label for label in counts if " " in label and parts(label, " ") <= alone]
    lists = [label for label in counts if is_list(label)]
    return lists or (spaced if len(spaced) >= _FEWEST_SPACED_LISTS else [])
