"""The labelling page on 100,000 images, in Chromium.

python benchmarks/page.py WORK [--images N]

WORK keeps the images and their run for the next time. A key's or a filter's time runs from the
browser's event to the end of the frame that shows its effect. Pictures may come later.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from intake import write_images
from playwright.sync_api import Page, sync_playwright

import homelearn

CLASSES = 9
KEYS = 40
SECONDS_A_KEY = 0.3
_STOPWATCH = """
for (const kind of ["keydown", "input", "change", "pointerup"]) {
  addEventListener(kind, ({ timeStamp }) => {
    window.shown = new Promise((done) =>
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp))));
  }, { capture: true });
}
"""


class Timer:
    def __init__(self, tab: Page) -> None:
        self.tab = tab
        self.times: dict[str, list[float]] = defaultdict(list)

    def shown(self, title: str, act: Callable[[], object]) -> None:
        act()
        self.times[title].append(self.tab.evaluate("shown"))

    def awaited(self, title: str, selector: str) -> None:
        began = time.perf_counter()
        self.tab.wait_for_function("(s) => document.querySelector(s)", arg=selector)
        self.times[title].append(1000 * (time.perf_counter() - began))

    def saved(self, title: str) -> None:
        began = time.perf_counter()
        self.tab.wait_for_function("() => document.querySelector('#saved').innerText == 'Saved'")
        self.times[f"{title}, until on disk"].append(1000 * (time.perf_counter() - began))
        self.awaited(f"{title}, then the predictions", "#accuracy[aria-busy=false]")

    def visit(self, view: str, selector: str) -> None:
        self.tab.get_by_role("navigation").get_by_role("link", name=view).click()
        self.awaited(f"Opening {view}", selector)

    def keys(self, view: str) -> None:
        """At a fast typist's pace, so that saving and fitting go on meanwhile."""
        for number in range(KEYS):
            self.tab.locator("[aria-selected=true]").first.wait_for()
            key = ("u", "ArrowRight")[number % 2] if number % 10 > 7 else str(1 + number % CLASSES)
            self.shown(f"A key in {view}", partial(self.tab.keyboard.press, key))
            time.sleep(SECONDS_A_KEY)
        self.saved("The last key")

    def filters(self) -> None:
        for title, index in (
            *(("Label", index) for index in (1, 2, 5)),
            ("Source", 1),
            ("Prediction", 2),
            ("Cluster", 1),
            ("site", 1),
            ("Order", 1),
        ):
            control = self.tab.get_by_label(title, exact=True)
            for each in (index, 0):
                self.shown("A filter", partial(control.select_option, index=each))
        for title, text in (("Search by name", "123"), ("Least confidence", "50")):
            for each in (text[:1], text, ""):
                self.shown("A filter", partial(self.tab.get_by_label(title).fill, each))
        self.tab.keyboard.press("Escape")

    def everything(self) -> None:
        self.visit("Label", ".large")
        self.keys("Label")
        for view, selector in (("Map", "canvas"), ("Images", ".grid")):
            self.visit(view, selector)
            self.filters()
            self.tab.keyboard.press("ArrowRight")
            self.keys(view)

    def report(self, heading: str) -> None:
        print(f"\n{heading}, in ms: median and worst", flush=True)
        for title, times in self.times.items():
            print(f"  {title}: {np.median(times):.0f}, {max(times):.0f}", flush=True)
        self.times.clear()


def prepared(work: Path, count: int) -> tuple[Path, Path]:
    run, data = work / "run", work / "data"
    if not run.exists():
        write_images(data, count)
        paths = (file.relative_to(data) for file in sorted(data.glob("*/*")))
        rows = (f"{path},{number % 40}\n" for number, path in enumerate(paths))
        (data / "metadata.csv").write_text("file_name,site\n" + "".join(rows))
        homelearn.train(data, run, encoder="small", max_images=2000, epochs=2)
    homelearn.embed(run, data)
    return run, data


def measure(tab: Page, run: Path, data: Path, table: Path) -> None:
    timer = Timer(tab)
    command = [sys.executable, "-m", "homelearn", "label", run, data, "--labels", table]
    began = time.perf_counter()
    with subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
        try:
            tab.goto(process.stdout.readline())
            timer.times["Listening"].append(1000 * (time.perf_counter() - began))
            timer.awaited("Then usable", "#saved")
            timer.awaited("Then the clusters", ".strip")
            for number in range(CLASSES):
                tab.keyboard.type(f"nclass {number}\n")
            timer.everything()
            timer.report("With a new table")
            timer.shown("Selecting all", partial(tab.keyboard.press, "a"))
            timer.shown("Accepting all", partial(tab.keyboard.press, "y"))
            timer.saved("Accepting all")
            timer.everything()
            timer.visit("Review", ".confusions")
            tab.get_by_role("button", name="Save predictions").click()
            began = time.perf_counter()
            tab.get_by_text("Saved, for the labels").wait_for()
            timer.times["Saving the results"].append(1000 * (time.perf_counter() - began))
            timer.report("With a label for every image")
        finally:
            process.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    given = parser.parse_args()
    run, data = prepared(given.work, given.images)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_default_timeout(120_000)
        tab.add_init_script(_STOPWATCH)
        measure(tab, run, data, Path(folder, "labels.csv"))
