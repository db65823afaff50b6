"""After each of many random steps, the table, both tabs and what the user meant agree.

WALK_STEPS=5000 WALK_SEED=1 pytest tests/labelling/test_random_walk.py walks further.
"""

import csv
import os
import random
import re
import time
from collections import Counter

from images import read_rows, write_classes
from meaning import Mark, Meaning
from playwright.sync_api import expect
from tabs import Tab, new_window, start_command

STEPS = int(os.environ.get("WALK_STEPS", "200"))
SEED = int(os.environ.get("WALK_SEED", "0"))
# How many of each lie in a shuffled deck.
DECK = {
    "class_key": 30,
    "arrow": 8,
    "click": 16,
    "viewer": 8,
    "undo": 14,
    "redo": 5,
    "slip": 4,
    "pick": 6,
    "name": 4,
    "unlabel": 8,
    "skip": 5,
    "select_all": 2,
    "accept": 2,
    "visit": 6,
    "filter": 3,
    "rename": 2,
    "merge": 2,
    "delete": 1,
    "other_tab": 8,
    "reload": 3,
    "drop": 3,
    "reload_unsaved": 1,
    "correct_outside": 2,
    "save_over": 2,
    "kill": 1,
}
_CAPTIONS = "(all) => all.map((each) => [each.ariaLabel, each.title.split('\\n')[1]])"


class Walk:
    def __init__(self, window, run, folder):
        self.random = random.Random(SEED)
        images = write_classes(folder / "images", 10, seed=4)
        self.images = sorted(f.relative_to(images).as_posix() for f in images.glob("*/*"))
        self.meant = Meaning(self.images)
        self.table = folder / "labels.csv"
        self.table.write_text("path,label,label_source\n")
        self.spreadsheet = self.table.read_bytes()
        self.looks = {}
        self.named = 0
        self.window = window
        self.arguments = (run.path, images, "--labels", self.table)
        self.start()

    def start(self):
        self.process, address = start_command(*self.arguments)
        self.tabs = [Tab(self.window, address, view) for view in ("label", "images")]

    @property
    def tab(self):
        return self.tabs[0]

    def rows(self):
        return {row["path"]: row for row in read_rows(self.table)}

    def column(self, title):
        rows = self.rows()
        return {image: rows[image][title] if image in rows else "" for image in self.images}

    def is_in_queue(self):
        return self.tab.page.url.endswith("#label")

    def new_name(self):
        """Its letters are all shortcuts."""
        self.named += 1
        return f"sun 0 lay 1 {self.named}."

    def some_class(self):
        return self.random.choice(sorted(self.meant.names.values()) or [None])

    def targets(self):
        """What is shown as selected. The large picture must be that."""
        selected = self.tab.selected()
        for large in self.tab.page.locator(".large:visible").all():
            assert [large.get_attribute("aria-label")] == selected
            sources = large.locator("img").evaluate_all("(all) => all.map((each) => each.src)")
            image = self.tab.page.locator(".grid [aria-selected=true]").get_attribute("id")
            assert {re.search(r"images/(\d+)", each)[1] for each in sources} == {image[6:]}
        return selected

    def labelled(self, images, name):
        """Answers the page's question, if it has one."""
        labels, marks = self.meant.labels(), self.meant.marks
        shown = [i for i in images if marks[i].is_by_eye or (labels[i] and not self.was_in_queue)]
        others = [i for i in shown if labels[i] != name or not marks[i].is_by_eye]
        is_single = len(images) == 1
        if others and (not is_single or self.tab.page.locator("dialog").count()):
            if self.random.random() < 0.2:
                return self.tab.press("Escape")
            self.tab.press("Enter")
            images = [i for i in images if name and i not in shown] or others
        if images and name:
            self.meant.label(self.tab, images, name, is_single)
        elif images:
            self.meant.do(self.tab, self.meant.unlabelled(images))
        return None

    def keyed(self):
        return [(key, name) for name, (key, *_) in self.tab.classes().items() if key]

    def class_key(self):
        if not self.keyed():
            return self.name()
        (key, name), images = self.random.choice(self.keyed()), self.targets()
        self.tab.press(key)
        return self.labelled(images, name)

    def slip(self):
        """A wrong key, undo, and the right key, before the first is answered."""
        images = self.targets()
        if (
            len(images) != 1
            or len(self.keyed()) < 2
            or self.meant.marks[images[0]].kind is not None
        ):
            return
        (wrong, _), (right, name) = self.random.sample(self.keyed(), 2)
        self.tab.drop("request")
        self.tab.press(wrong, "u", right)
        self.meant.label(self.tab, images, name, is_single=True)

    def pick(self):
        name = self.some_class() if self.random.random() < 0.8 else None
        name, images = name or self.new_name(), self.targets()
        self.tab.type(f" {name}\n")
        self.labelled(images, name)

    def name(self):
        name, images = self.new_name(), self.targets()
        self.tab.press("n")
        is_for_images = " for " in self.tab.page.locator("dialog h2").inner_text()
        self.tab.type(f"{name}\n")
        if is_for_images:
            self.labelled(images, name)
        else:
            self.meant.label(self.tab, [], name, is_single=False)

    def unlabel(self):
        images = self.targets()
        self.tab.press(self.random.choice(["0", "Delete"]))
        self.labelled(images, None)

    def skip(self):
        self.meant.skip(self.tab, self.targets())
        self.tab.press("s")

    def accept(self):
        if self.is_in_queue() or not any(self.meant.labels().values()):
            return
        self.tab.wait_for_predictions()
        self.tab.press("a")
        captions = self.tab.page.locator(".grid [aria-selected=true]").evaluate_all(_CAPTIONS)
        found = {image: re.match(r"Predicted (.*?), \d+%", words) for image, words in captions}
        marks = {i: Mark(self.meant.kind_of(m[1]), "accepted") for i, m in found.items() if m}
        if len(captions) > 1 and marks:
            self.tab.press("y")
            self.meant.do(self.tab, marks)

    def undo(self, is_undo=True):
        self.tab.press("u" if is_undo else "Shift+U")
        step = self.meant.reverse(self.tab, is_undo)
        self.tab.wait_until_saved()
        if step and step.is_of_images:
            assert set(step.marks) <= set(self.targets())

    def redo(self):
        self.undo(is_undo=False)

    def arrow(self):
        key = self.random.choice(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"])
        self.tab.press(self.random.choice(["", "", "Shift+"]) + key)

    def click(self):
        tiles = self.tab.page.locator(".grid .tile:visible, .viewer .tile")
        if tiles.count():
            modifiers = self.random.choice([[], [], [], ["Shift"], ["Control"]])
            tiles.nth(self.random.randrange(tiles.count())).click(modifiers=modifiers)

    def viewer(self):
        self.tab.press(self.random.choice(["Enter", "Enter", "Escape"]))
        if self.tab.page.locator(".viewer").count():
            expect(self.tab.page.locator(".viewer .tile")).to_have_count(12)

    def select_all(self):
        self.tab.press("a")

    def visit(self):
        self.tab.visit(self.random.choice(["Images", "Label", "Label", "Map"]))

    def filter(self):
        self.tab.visit("Images")
        self.tab.choose("Label", self.random.choice(["No label", "Labelled", "Skipped"]))
        self.tab.press("Escape", "ArrowRight")

    def rename(self):
        if old := self.some_class():
            new = self.new_name()
            self.tab.rename(old, new)
            self.meant.do(self.tab, {}, {self.meant.kind_of(old): new}, is_of_images=False)

    def merge(self):
        if len(self.meant.names) > 1:
            old, into = self.random.sample(sorted(self.meant.names), 2)
            self.tab.rename(self.meant.names[old], self.meant.names[into])
            marks = {i: self.meant.marks[i]._replace(kind=into) for i in self.meant.with_kind(old)}
            self.meant.do(self.tab, marks, {old: None}, is_of_images=False)

    def delete(self):
        if name := self.some_class():
            self.tab.page.get_by_label(f"Edit {name}", exact=True).click()
            self.tab.button("Delete the class").click()
            kind = self.meant.kind_of(name)
            marks = self.meant.unlabelled(self.meant.with_kind(kind))
            self.meant.do(self.tab, marks, {kind: None}, is_of_images=False)

    def other_tab(self):
        self.tabs.reverse()
        self.tab.page.bring_to_front()

    def reload(self):
        self.tab.reload()

    def drop(self):
        self.tab.drop(*self.random.choices(["request", "answer"], k=self.random.randint(1, 2)))
        self.random.choice([self.class_key, self.undo, self.rename])()

    def reload_unsaved(self):
        self.tab.drop(*[self.random.choice(["request", "answer"])] * 100)
        self.class_key()
        self.tab.reload()

    def correct_outside(self):
        image = self.random.choice(self.images)
        others = sorted(set(self.meant.names.values()) - self.meant.had[image])
        name = self.random.choice([*others, None]) or self.new_name()
        rows = self.rows() | {image: {"path": image, "label": name, "label_source": "chosen"}}
        partial = self.table.with_name("saving.tmp")
        with partial.open("w", newline="") as file:
            csv.writer(file).writerows(
                [list(rows[image]), *(row.values() for row in rows.values())]
            )
        self.spreadsheet = partial.read_bytes()
        partial.replace(self.table)
        self.meant.marks[image] = self.mark_in_table(name, "chosen")

    def mark_in_table(self, name, source):
        if not name:
            return Mark(None, source)
        kind = self.meant.kind_of(name)
        self.meant.names[kind] = name
        return Mark(kind, source)

    def save_over(self):
        """A spreadsheet has had the table open since it last saved."""
        given = dict(self.meant.marks)
        (partial := self.table.with_name("saving.tmp")).write_bytes(self.spreadsheet)
        partial.replace(self.table)
        sources = self.column("label_source")
        lost = {}
        for image, name in self.column("label").items():
            mark = self.mark_in_table(name, sources[image])
            if mark.kind == given[image].kind and mark.is_by_eye >= given[image].is_by_eye:
                self.meant.marks[image] = mark._replace(note=given[image].note)
            else:
                lost[image] = mark
        if lost:
            self.tab.says("#alerts", f"saved over {len(lost)} label")
            if self.random.random() < 0.7:
                self.tab.button("Put back").click()
                self.meant.marks |= lost
                lost = {image: given[image] for image in lost}
            else:
                self.tab.button("Keep the table").click()
            self.meant.do(self.tab, lost, is_of_images=False)
            self.tab.wait_until_saved()
        self.spreadsheet = self.table.read_bytes()

    def kill(self):
        """What is given after it stays on show as unsaved."""
        self.stop()
        if len(self.targets()) == 1 and self.keyed():
            self.tab.press(self.keyed()[0][0])
            # It asks first where the other tab has labelled the image at the cursor.
            if self.tab.page.locator("dialog").count():
                self.tab.press("Enter")
            self.tab.says("#alerts", "Not saved: 1 change")
        for tab in self.tabs:
            assert tab.faults == []
            tab.page.close()
        self.start()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def check(self):
        self.tab.wait_until_saved()
        labels, sources = self.meant.labels(), self.column("label_source")
        assert self.column("label") == labels
        self.meant.learn_sources(sources, {"chosen", "random"} if self.was_in_queue else {"chosen"})
        assert sources == {image: mark.source for image, mark in self.meant.marks.items()}
        self.meant.remember_labels()
        for tab in self.tabs:
            deadline = time.monotonic() + 20
            while (difference := self.difference(tab)) and time.monotonic() < deadline:
                time.sleep(0.02)
            assert not difference
            tab.wait_until_saved()
            assert tab.faults == []
        self.check_keys_and_colours()
        self.targets()

    def difference(self, tab):
        labels = self.meant.labels()
        counts = Counter(labels.values())
        shown = {name: count for name, (_, count, _) in tab.classes().items()}
        if shown != {name: counts[name] for name in self.meant.names.values()}:
            return shown, self.meant.names, counts
        for image, words in tab.page.locator(".grid .tile").evaluate_all(_CAPTIONS):
            mark = self.meant.marks[image]
            expected = "No label|Predicted .*"
            if mark.is_by_eye:
                expected = re.escape(labels[image])
            elif mark.note == "skipped":
                expected = "Skipped"
            elif mark.kind is not None and not tab.page.url.endswith("#label"):
                expected = re.escape(f"{labels[image]}, accepted unchecked")
            if not re.fullmatch(expected, words):
                return image, words, expected
        return tab.page.locator("#alerts").inner_text()

    def check_keys_and_colours(self):
        """They last as long as their class, and no two are alike."""
        shown = self.tab.classes()
        looks = {kind: shown[name][::2] for kind, name in self.meant.names.items()}
        assert all(self.looks.get(kind, look) == look for kind, look in looks.items())
        keys = [key for key, _ in looks.values() if key]
        assert len({colour for _, colour in looks.values()}) == len(looks)
        assert len(set(keys)) == len(keys)
        self.looks = looks

    def take(self, kind):
        self.was_in_queue = self.is_in_queue()
        getattr(self, kind)()
        self.check()


def test_a_random_walk(browser, run, tmp_path):
    walk = Walk(new_window(browser, 1500, 1500), run, tmp_path)
    kinds = []
    while len(kinds) < STEPS:
        kinds += walk.random.sample(list(DECK), sum(DECK.values()), counts=DECK.values())
    try:
        for number, kind in enumerate(kinds[:STEPS]):
            print(number, kind)
            walk.take(kind)
    finally:
        walk.stop()
    assert len(walk.meant.done) > STEPS // 20 or len(walk.meant.done) > 100
