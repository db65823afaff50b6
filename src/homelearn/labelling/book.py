"""The table and its journal as one: each image's mark, kept in step with both files."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.joining import Join
from homelearn.data.labels.spellings import spelling_key
from homelearn.labelling.classes import with_classes_of_table
from homelearn.labelling.journal import Journal
from homelearn.labelling.steps import (
    BLANK,
    Change,
    ClassChange,
    Classes,
    Heading,
    Mark,
    Memory,
    Step,
    new_id,
)


@dataclass
class Plan:
    """What a step is to leave behind."""

    classes: Classes
    """All of them."""
    marks: dict[str, Mark] = field(default_factory=dict)
    left: int = 0
    """The changes that it leaves out, as someone else has been at them."""


class Book:
    """It is for one thread at a time."""

    def __init__(self, table: LabelFile, images: Container[str]) -> None:
        """`images` has the name of each one that may get a row."""
        self.table = table
        self.revision = 0
        self.marks: dict[str, Mark] = {}
        """As the table's own rows have them, so a tile has not that of its image."""
        self.lost: dict[str, Mark] = {}
        """The marks that were given here, and that another program has saved over."""
        self.table_revision, self.join = table.revised()
        self._images = images
        self._journal = Journal(table.path)
        self._outside_edits = -1
        self.refresh()

    @property
    def memory(self) -> Memory:
        return self._journal.memory

    @property
    def classes(self) -> Classes:
        return self.memory.classes

    def mark(self, name: str) -> Mark:
        return self.marks.get(name, BLANK)

    def knows(self, name: str) -> bool:
        """The journal may date from other DATA."""
        return name in self._images or name in self.join.rows

    def refresh(self) -> None:
        if self._is_behind():
            with ExitStack() as stack:
                # A read-only folder has no lock, and nobody who writes in it.
                with suppress(OSError):
                    stack.enter_context(self.table.held())
                self._catch_up()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Plans are made and committed inside it."""
        with self.table.held():
            if self._is_behind():
                self._catch_up()
            self.table.check_writable()
            yield

    def commit(self, heading: Heading, plan: Plan) -> Step:
        old = self.classes
        renamed = {id for id, new in plan.classes.items() if id in old and old[id].name != new.name}
        members = self.marks.items() if renamed else ()
        marks = {name: mark for name, mark in members if mark.class_id in renamed} | plan.marks
        written = {
            name: mark
            for name, mark in marks.items()
            if mark.in_table != self.mark(name).in_table or mark.class_id in renamed
        }
        changed = {
            name: mark
            for name, mark in marks.items()
            if name in written or name in self.lost or mark != self.mark(name)
        }
        before = {name: self.mark(name) for name in changed}
        step = _step(heading, before, changed, old, plan.classes)
        with self._journal.recording(step):
            if written:
                self._write(written, plan.classes)
        self.marks = self.marks | changed
        self.lost = {name: mark for name, mark in self.lost.items() if name not in changed}
        self.revision += 1
        return step

    def keep_table(self, heading: Heading) -> Step:
        """As a step from the lost marks to the table's, so that undoing it puts them back."""
        kept = {name: self.mark(name) for name in self.lost}
        step = _step(heading, self.lost, kept, self.classes, self.classes)
        with self._journal.recording(step):
            self.lost = {}
        self.revision += 1
        return step

    def _write(self, marks: Mapping[str, Mark], classes: Classes) -> None:
        names: dict[str | None, str] = {id: each.name for id, each in classes.items()}
        labels = {name: names.get(mark.class_id) for name, mark in marks.items()}
        self.table.change(labels, {name: mark.source for name, mark in marks.items()})
        self.table_revision, self.join = self.table.revised()

    def _is_behind(self) -> bool:
        self.table.current()
        return self.table.outside_edits != self._outside_edits or self._journal.is_behind

    def _catch_up(self) -> None:
        self._journal.catch_up()
        self.table_revision, self.join = self.table.revised()
        classes = with_classes_of_table(self.classes, set(self.join.labels.values()))
        self.marks = _marks_in(self.join, classes)
        self.lost = {}
        corrected = {}
        for name, (mark, replaced) in self.memory.given.items():
            now = self.mark(name)
            if now.class_id == mark.class_id:
                if mark.is_by_eye and not now.is_by_eye:
                    self.lost[name] = mark
                elif mark.note:
                    self.marks[name] = now._replace(note=mark.note)
            elif not self.knows(name):
                continue
            elif now.class_id and not _is_among(classes[now.class_id].name, replaced):
                corrected[name] = now
            elif mark.class_id is None or mark.class_id in classes:
                self.lost[name] = mark
        before = {name: self.memory.given[name].mark for name in corrected}
        step = _step(Heading(new_id(), "outside"), before, corrected, self.classes, classes)
        if step.changes or step.classes:
            self._journal.note(step)
        self._outside_edits = self.table.outside_edits
        self.revision += 1


def _marks_in(join: Join, classes: Classes) -> dict[str, Mark]:
    ids: dict[str | None, str] = {each.name: id for id, each in classes.items()}
    marks = {}
    for name, row in join.rows.items():
        class_id = ids.get(join.labels.get(name))
        is_void = class_id is None and row.source in (None, "accepted")
        if not is_void:
            marks[name] = Mark(class_id, row.source)
    return marks


def _is_among(label: str, others: tuple[str, ...]) -> bool:
    return spelling_key(label) in map(spelling_key, others)


def _step(
    heading: Heading,
    before: Mapping[str, Mark],
    after: Mapping[str, Mark],
    old: Classes,
    new: Classes,
) -> Step:
    alike = defaultdict(list)
    for name, mark in after.items():
        alike[before[name], mark].append(name)
    edited = [id for id in old | new if old.get(id) != new.get(id)]
    return Step(
        heading,
        [Change(*marks, names) for marks, names in alike.items()],
        [ClassChange(old.get(id), new.get(id)) for id in edited],
    )
