"""The names of classes: which spellings are one class, and which mean that there is no label."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from homelearn.core.messages import log
from homelearn.core.text import some_of

# CVAT writes no_label, and FiftyOne _unlabeled.
_UNLABELLED = re.compile(
    r"_?((un|not[ _-]?)labell?ed|no[ _-]labels?|unsup(ervised)?)([ _-](images|imgs|data|set))?",
    re.IGNORECASE,
)
# scikit-learn's mark, and what a spreadsheet's lookup leaves where it finds nothing.
_NO_LABEL_CELLS = {"", "-1", "-1.0", "#N/A"}
# pandas writes whole numbers so, in a column that has a gap.
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")
# Shorter names, such as the letters A and a, are often other classes.
_SHORTEST_CASELESS = 3


def is_no_label(cell: str) -> bool:
    return cell in _NO_LABEL_CELLS


def means_unlabelled(name: str) -> bool:
    """Of a folder, or a one-hot column."""
    return bool(_UNLABELLED.fullmatch(name))


def spelling_key(label: str) -> str:
    """Equal for the spellings of one class."""
    plain = " ".join(unicodedata.normalize("NFC", label).split())
    whole_number = _WHOLE_NUMBER.fullmatch(plain)
    if whole_number:
        return whole_number[1]
    return plain.casefold() if len(plain) >= _SHORTEST_CASELESS else plain


class Spellings:
    """Each class is called by the commonest of its spellings."""

    def __init__(self, labels: Iterable[str | None]) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for label, _ in Counter(filter(None, labels)).most_common():
            self._by_key[spelling_key(label)].append(label)
        self.classes: dict[str | None, str | None] = {None: None, "": None}
        """From a label as it is spelled to the name of its class."""
        for spellings in self._by_key.values():
            name = unicodedata.normalize("NFC", spellings[0]).strip()
            self.classes |= dict.fromkeys(spellings, name or None)

    def report(self) -> None:
        for spellings in self._by_key.values():
            if len(spellings) > 1:
                listed = some_of([repr(spelling) for spelling in spellings])
                log.warning(f"One class, '{self.classes[spellings[0]]}', is spelled {listed}.")


def joined_spellings(labels: Sequence[str | None]) -> list[str | None]:
    spellings = Spellings(labels)
    spellings.report()
    return [spellings.classes[label] for label in labels]
