"""What a user of the page means by each thing they do. It knows nothing of the page's code."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple


class Mark(NamedTuple):
    kind: int | None = None
    source: str = ""
    note: str = ""

    @property
    def is_by_eye(self):
        return self.kind is not None and self.source != "accepted"


@dataclass
class Step:
    tab: object
    marks: dict
    """By image: before and after."""
    names: dict = field(default_factory=dict)
    """By kind: before and after, where None is no class."""
    is_of_images: bool = True


class Meaning:
    def __init__(self, images):
        self.marks = dict.fromkeys(images, Mark())
        self.names = {}
        self.done = []
        self.undone = []
        self.had = defaultdict(set)
        """Each image's labels so far, also one that was taken back at once."""
        self._kinds = count()

    def labels(self):
        return {image: self.names.get(mark.kind, "") for image, mark in self.marks.items()}

    def remember_labels(self):
        for image, name in self.labels().items():
            self.had[image].add(name)

    def kind_of(self, name):
        """A name that no class has makes a new one."""
        known = [kind for kind, its_name in self.names.items() if its_name == name]
        return known[0] if known else next(self._kinds)

    def with_kind(self, kind):
        return [image for image, mark in self.marks.items() if mark.kind == kind]

    def do(self, tab, marks, names=(), is_of_images=True):
        step = self._change(tab, marks, dict(names), is_of_images)
        if step.marks or step.names:
            self.done.append(step)
            self.undone.clear()

    def label(self, tab, images, name, is_single):
        """A new label's source is "?" until `learn_sources`, as only the queue knows its draws."""
        kind = self.kind_of(name)
        marks = {}
        for image in images:
            old = self.marks[image]
            is_same = old.is_by_eye and old.kind == kind
            if is_single or not is_same:
                note = "confirmed" if is_same else ""
                marks[image] = Mark(kind, old.source if old.is_by_eye else "?", note)
        self.do(tab, marks, {kind: name})

    def unlabelled(self, images):
        return {
            image: Mark(source="random" if self.marks[image].source == "random" else "")
            for image in images
            if self.marks[image].kind is not None
        }

    def skip(self, tab, images):
        marks = {image: self.marks[image] for image in images if not self.marks[image].is_by_eye}
        note = "" if all(mark.note == "skipped" for mark in marks.values()) else "skipped"
        if marks:
            self.do(tab, {image: mark._replace(note=note) for image, mark in marks.items()})

    def reverse(self, tab, is_undo):
        """The tab's own last step, or else anyone's. What was changed since stays."""
        steps, others = (self.done, self.undone) if is_undo else (self.undone, self.done)
        if not steps:
            return None
        own = [index for index, step in enumerate(steps) if step.tab is tab]
        step = steps.pop(own[-1] if own else -1)
        names = {
            kind: before
            for kind, (before, after) in step.names.items()
            if self.names.get(kind) == after and before not in self.names.values()
        }
        kinds = {None, *self.names, *(kind for kind, name in names.items() if name)}
        marks = {
            image: before
            for image, (before, after) in step.marks.items()
            if self.marks[image][:2] == after[:2] and before.kind in kinds
        }
        in_use = {mark.kind for mark in (self.marks | marks).values()}
        names = {kind: name for kind, name in names.items() if name or kind not in in_use}
        others.append(self._change(tab, marks, names, step.is_of_images))
        return others[-1]

    def learn_sources(self, sources, allowed):
        for image, mark in self.marks.items():
            if mark.source == "?":
                before, _ = self.done[-1].marks[image]
                assert sources[image] in allowed | ({before.source} & {"random"})
                self.marks[image] = mark._replace(source=sources[image])
                self.done[-1].marks[image] = (before, self.marks[image])

    def _change(self, tab, marks, names, is_of_images):
        step = Step(
            tab,
            {i: (self.marks[i], mark) for i, mark in marks.items() if mark != self.marks[i]},
            {
                k: (self.names.get(k), name)
                for k, name in names.items()
                if name != self.names.get(k)
            },
            is_of_images,
        )
        self.marks |= marks
        self.names = {kind: name for kind, name in (self.names | names).items() if name}
        self.remember_labels()
        return step
