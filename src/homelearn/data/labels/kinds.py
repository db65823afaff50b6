"""Telling a column of classes from one of measurements, or of lists."""

import re
from collections import Counter
from collections.abc import Iterable

from homelearn.core.text import some_of

# A number with a fraction, and perhaps a unit. Whole numbers are the usual names of classes.
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)? ?[^\d.,]{0,8}", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d+ ?[^\d.,]{0,8}")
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
    """Labels with semicolons or bars, or whose parts are labels too. "Tomato, blight" is none."""
    alone = {label.casefold() for label in counts}
    # In a hierarchy, every label has levels, and each name keeps its level.
    levels = {label: _parts(label, ";|") for label in counts}
    pairs = {pair for parts in levels.values() for pair in enumerate(parts)}
    keep_levels = len(pairs) == len({name for _, name in pairs})
    is_hierarchy = keep_levels and all(len(parts) > 1 for parts in levels.values())

    def is_list(label: str) -> bool:
        if _BRACKETED.fullmatch(label) or len(alone.intersection(_parts(label, ",+&/"))) > 1:
            return True
        return len(levels[label]) > 1 and not is_hierarchy

    spaced = [label for label in counts if " " in label and alone.issuperset(_parts(label, " "))]
    lists = [label for label in counts if is_list(label)]
    return lists or (spaced if len(spaced) >= _FEWEST_SPACED_LISTS else [])


def _parts(label: str, separators: str) -> list[str]:
    stripped = (part.strip() for part in re.split(f"[{separators}]", label.casefold()))
    return list(filter(None, stripped))
