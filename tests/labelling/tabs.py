"""The page as a user has it: its command, and a tab in a real browser."""

import csv
import json
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

# Each entry of `drops` loses the next action's "request", or its "answer".
_DROPPING = """
window.drops = [];
const original = fetch;
window.fetch = async (address, request) => {
  const drop = request.body.includes('"action"') && drops.shift();
  const response = drop === "request" || (await original(address, request));
  if (drop) throw new TypeError("dropped");
  return response;
};
"""


def new_window(browser, width=1280, height=900):
    window = browser.new_context(viewport={"width": width, "height": height})
    window.set_default_timeout(30_000)
    window.add_init_script(_DROPPING)
    return window


def start_command(*arguments):
    """The process of `homelearn label`, and its address."""
    command = [sys.executable, "-m", "homelearn", "label", *arguments, "--no-browser"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    with process.stdout:
        return process, process.stdout.readline().strip()


def ask(address, name, **question):
    opener = build_opener(ProxyHandler({}))
    with opener.open(f"{address}api/{name}", json.dumps(question).encode()) as answer:
        return json.load(answer)


def labelling(labels, is_accepted=False, in_queue=False):
    """The action that gives each image, by its id, a class's name or None."""
    groups = [
        {
            "to": name and {"id": str(uuid4()), "name": name, "key": "", "colour": 0},
            "images": [image],
            "is_accepted": is_accepted,
        }
        for image, name in labels.items()
    ]
    return {"kind": "label", "id": str(uuid4()), "groups": groups, "in_queue": in_queue}


def give(address, labels, **how):
    return ask(address, "sync", action=labelling(labels, **how))


class Tab:
    def __init__(self, window, address, view="images"):
        self.page = window.new_page()
        self.faults = []
        """Errors of its scripts, and requests to any other address."""
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda r: r.url.startswith((address, "data:")) or self._fault(r))
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.goto(f"{address}#{view}")
        self.wait_until_saved()

    def _fault(self, request):
        self.faults.append(request.url)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def name_classes(self, *names):
        for name in names:
            self.type(f"n{name}\n")

    def visit(self, view):
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(self.page.locator(".notice.busy")).to_have_count(0)

    def reload(self):
        self.page.reload()
        self.wait_until_saved()

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def choose(self, title, words):
        self.page.get_by_label(title, exact=True).select_option(label=words)

    def tile(self, name):
        return self.page.get_by_role("option", name=name, exact=True)

    def shown(self, selector=".grid .tile"):
        names = "(all) => all.map((each) => each.getAttribute('aria-label'))"
        return self.page.locator(selector).evaluate_all(names)

    def selected(self):
        return self.shown(".grid [aria-selected=true]")

    def large(self):
        return self.page.locator(".large:visible").get_attribute("aria-label")

    def classes(self):
        """By name: its key, its count and its colour."""
        return self.page.locator("#classes li").evaluate_all(
            """(all) => Object.fromEntries(all.map((each) => [
                each.querySelector(".give span").textContent,
                [
                    each.querySelector("kbd")?.textContent ?? "",
                    Number(each.querySelector("a").textContent),
                    each.style.getPropertyValue("--colour"),
                ],
            ]))"""
        )

    def rename(self, name, new_name):
        self.page.get_by_label(f"Edit {name}", exact=True).click()
        self.type(f"{new_name}\n")
        expect(self.page.locator("dialog")).to_have_count(0)

    def drop(self, *kinds):
        self.page.evaluate("(kinds) => { window.drops = kinds; }", list(kinds))

    def says(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def wait_until_saved(self):
        expect(self.page.locator("#saved")).to_have_text("Saved")
        expect(self.page.locator(".notice.busy")).to_have_count(0)

    def wait_for_predictions(self):
        expect(self.page.locator("#accuracy")).to_have_attribute("aria-busy", "false")


def labels_in(table, column="label"):
    """Of the rows that have a label."""
    with table.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return {row["path"]: row[column] for row in csv.DictReader(file) if row["label"]}


def write_labels(table, labels, source="chosen"):
    with table.open("w", newline="") as file:
        rows = ([path, label, source] for path, label in labels.items())
        csv.writer(file).writerows([["path", "label", "label_source"], *rows])


def true_labels(images, pattern="*/*"):
    files = sorted(images.glob(pattern))
    return {file.relative_to(images).as_posix(): file.parent.name for file in files}
