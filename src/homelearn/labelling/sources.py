"""The source of a label that is given on the page, from how its image came to be shown."""

from dataclasses import dataclass, field

from homelearn.data.labels.table import Row
from homelearn.data.sources.source import LabelSource


@dataclass
class Sources:
    drawn: set[int] = field(default_factory=set)
    """The images that the queue offered at random."""
    shown_as: dict[int, str] = field(default_factory=dict)
    """The class in whose gallery of predictions an image was last shown."""
    _once_accepted: dict[int, str] = field(default_factory=dict)

    def of(
        self, index: int, label: str | None, before: Row | None, is_one_of_many: bool
    ) -> LabelSource | None:
        source = before.source if before else None
        old_label = before.label if before else None
        if source == "accepted" and old_label and old_label != label:
            self._once_accepted[index] = old_label
        elif label and self._once_accepted.get(index) == label:
            # This is an undo.
            return "accepted"
        elif old_label and source != "accepted":
            return source
        if not label:
            return "random" if source == "random" else None
        if is_one_of_many and self.shown_as.get(index) == label:
            return "accepted"
        return "random" if index in self.drawn or source == "random" else "chosen"
