"""What a user can ask for, and the marks and classes that each request leads to."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec.structs import replace

from homelearn.core.text import some_of
from homelearn.data.sources.source import LabelSource
from homelearn.errors import HomelearnError
from homelearn.labelling.book import Book, Plan
from homelearn.labelling.classes import class_named, clean_name, fitted_in, is_free
from homelearn.labelling.steps import BLANK, Classes, Heading, LabelClass, Mark, Step
from homelearn.labelling.undoing import reversal

ImageId = Annotated[int, msgspec.Meta(ge=0)]
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class _Action(msgspec.Struct, tag_field="kind", tag=str.lower, kw_only=True):
    id: _Text
    """A request that is sent again has the same."""
    words: _Text = ""


class Group(msgspec.Struct):
    to: LabelClass | None
    """As the tab showed it. It is made if it does not exist. None takes the labels away."""
    images: list[ImageId]
    is_accepted: bool = False


class Label(_Action):
    groups: list[Group]
    in_queue: bool = False


class Skip(_Action):
    images: list[ImageId]
    is_skipped: bool


class Edit(_Action):
    """With another class's name, it merges the two."""

    class_id: str
    name: str
    key: str


class Delete(_Action):
    class_id: str


class Undo(_Action):
    step: str


class Redo(_Action):
    step: str


class Restore(_Action):
    """Puts back the labels that another program saved over."""


class Keep(_Action):
    """Leaves them as that program saved them."""


Action = Label | Skip | Edit | Delete | Undo | Redo | Restore | Keep


@dataclass(frozen=True)
class Actor:
    book: Book
    names: Sequence[str]
    """By each image's id."""
    drawn: Container[int]
    """The images that the queue has offered at random."""

    def take(self, action: Action, tab: str) -> tuple[Step, int]:
        """Also gives how many changes were left out. Call it while the book is being edited."""
        heading = Heading(action.id, "do", tab, action.words, isinstance(action, Label | Skip))
        match action:
            case Keep():
                return self.book.keep_table(heading), 0
            case Label():
                plan = self._label(action)
            case Skip():
                plan = self._skip(action)
            case Edit():
                plan = self._edit(action)
            case Delete():
                plan = self._emptied(self._class(action.class_id), into=None)
            case Restore():
                plan = Plan(self.book.classes, self.book.lost)
            case Undo() | Redo():
                is_undo = isinstance(action, Undo)
                step = self._step(action.step, is_undo)
                heading = replace(step.heading, kind="undo" if is_undo else "redo", tab=tab)
                plan = reversal(self.book, step)
        return self.book.commit(heading, plan), plan.left

    def _label(self, action: Label) -> Plan:
        plan = Plan(dict(self.book.classes))
        is_single = sum(len(group.images) for group in action.groups) == 1
        for group in action.groups:
            class_id = _found_or_made(plan.classes, group.to).id if group.to else None
            names = [self._name(image) for image in group.images]
            if class_id is None:
                self.book.table.check_removals(names)
            for image, name in zip(group.images, names, strict=True):
                old = self.book.mark(name)
                if class_id is None:
                    plan.marks[name] = _without_label(old) if old.class_id else old
                elif group.is_accepted and old.class_id:
                    plan.left += 1
                elif group.is_accepted:
                    plan.marks[name] = Mark(class_id, "accepted")
                elif is_single or old.class_id != class_id or not old.is_by_eye:
                    source = _source(old, is_drawn=action.in_queue and image in self.drawn)
                    is_confirmed = old.is_by_eye and old.class_id == class_id
                    plan.marks[name] = Mark(class_id, source, "confirmed" if is_confirmed else "")
        return plan

    def _skip(self, action: Skip) -> Plan:
        marks = {name: self.book.mark(name) for name in map(self._name, action.images)}
        skipped = {
            name: mark._replace(note="skipped" if action.is_skipped else "")
            for name, mark in marks.items()
            if not mark.is_by_eye
        }
        return Plan(self.book.classes, skipped)

    def _edit(self, action: Edit) -> Plan:
        old = self._class(action.class_id)
        name = old.name if action.name == old.name else clean_name(action.name)
        namesake = class_named(self.book.classes, name)
        if namesake and namesake != old:
            return self._emptied(old, into=namesake)
        if action.key not in ("", old.key) and not is_free(self.book.classes, action.key):
            raise HomelearnError(f"The key {some_of([action.key])} is taken.")
        return Plan(self.book.classes | {old.id: replace(old, name=name, key=action.key)})

    def _emptied(self, old: LabelClass, into: LabelClass | None) -> Plan:
        if any(mark.class_id == old.id for mark in self.book.lost.values()):
            raise HomelearnError(
                f"Labels of {old.name} were saved over. First put them back, or keep the table."
            )
        marks = {
            name: mark._replace(class_id=into.id) if into else _without_label(mark)
            for name, mark in self.book.marks.items()
            if mark.class_id == old.id
        }
        return Plan({id: each for id, each in self.book.classes.items() if each != old}, marks)

    def _class(self, class_id: str) -> LabelClass:
        if class_id not in self.book.classes:
            raise HomelearnError("That class was merged or deleted meanwhile.")
        return self.book.classes[class_id]

    def _step(self, step_id: str, is_undo: bool) -> Step:
        for step in self.book.memory.done if is_undo else self.book.memory.undone:
            if step.heading.id == step_id:
                return step
        raise HomelearnError(f"That step can no longer be {'undone' if is_undo else 'redone'}.")

    def _name(self, image: int) -> str:
        if image >= len(self.names):
            raise HomelearnError(f"There is no image {image}.")
        return self.names[image]


def _found_or_made(classes: Classes, wanted: LabelClass) -> LabelClass:
    found = classes.get(wanted.id) or class_named(classes, wanted.name)
    if found:
        return found
    classes[wanted.id] = fitted_in(classes, replace(wanted, name=clean_name(wanted.name)))
    return classes[wanted.id]


def _source(old: Mark, is_drawn: bool) -> LabelSource | None:
    """A correction does not alter how the image came to be labelled."""
    if old.is_by_eye:
        return old.source
    return "random" if is_drawn or old.source == "random" else "chosen"


def _without_label(old: Mark) -> Mark:
    return Mark(source="random") if old.source == "random" else BLANK
