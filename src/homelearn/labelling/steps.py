"""What the page knows beside the table: classes, skips, and the steps that led here."""

import secrets
from typing import Literal, NamedTuple

import msgspec

from homelearn.data.sources.source import LabelSource

MOST_STEPS = 1000
# The last step can be undone whatever its size.
MOST_IMAGES_IN_STEPS = 500_000


class LabelClass(msgspec.Struct, frozen=True):
    id: str
    """It outlasts a renaming."""
    name: str
    key: str
    colour: int


Classes = dict[str, LabelClass]


class Mark(NamedTuple):
    """All that is said of an image."""

    class_id: str | None = None
    source: LabelSource | None = None
    note: Literal["", "skipped", "confirmed"] = ""

    @property
    def in_table(self) -> tuple[str | None, LabelSource | None]:
        return self.class_id, self.source

    @property
    def is_by_eye(self) -> bool:
        return self.class_id is not None and self.source != "accepted"


BLANK = Mark()


class Change(msgspec.Struct, frozen=True):
    before: Mark
    after: Mark
    images: list[str]


class ClassChange(msgspec.Struct, frozen=True):
    before: LabelClass | None
    after: LabelClass | None


class Heading(msgspec.Struct, frozen=True):
    id: str
    """A step keeps it while it is undone and redone."""
    kind: Literal["do", "undo", "redo", "outside"]
    tab: str = ""
    words: str = ""
    is_of_images: bool = False
    """Whether a user chose its images, and did not edit a class or the whole table."""


class Step(msgspec.Struct, frozen=True):
    heading: Heading
    changes: list[Change]
    classes: list[ClassChange]

    @property
    def size(self) -> int:
        return sum(len(change.images) for change in self.changes)


class Given(NamedTuple):
    mark: Mark
    replaced: tuple[str, ...] = ()
    """The labels that the image had before. An old copy of the table would bring one back."""


class Memory(msgspec.Struct):
    classes: Classes = {}
    given: dict[str, Given] = {}
    """By the name of each image that a step has touched."""
    done: list[Step] = []
    undone: list[Step] = []
    """Each holds what its undoing changed."""

    def apply(self, step: Step) -> None:
        for change in step.changes:
            old = self.classes.get(change.before.class_id or "")
            for name in change.images:
                replaced = self.given[name].replaced if name in self.given else ()
                if old and old.name not in replaced:
                    replaced = (*replaced, old.name)
                self.given[name] = Given(change.after, replaced)
        for edit in step.classes:
            if edit.after:
                self.classes[edit.after.id] = edit.after
            elif edit.before:
                self.classes.pop(edit.before.id, None)
        if step.heading.kind != "outside":
            self._stack(step)

    def _stack(self, step: Step) -> None:
        heading = step.heading
        if heading.kind == "do":
            self.undone = []
        self.done = [each for each in self.done if each.heading.id != heading.id]
        self.undone = [each for each in self.undone if each.heading.id != heading.id]
        (self.undone if heading.kind == "undo" else self.done).append(step)
        del self.done[:-MOST_STEPS]
        while sum(each.size for each in self.done[:-1]) > MOST_IMAGES_IN_STEPS:
            del self.done[0]


def new_id() -> str:
    return secrets.token_hex(6)
