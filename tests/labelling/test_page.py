import errno
import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from images import blobs, read_rows, save, save_embeddings, stripe_array, write_classes
from playwright.sync_api import expect

import homelearn

expect.set_options(timeout=30_000)


@pytest.fixture
def served(run, tmp_path):
    images = write_classes(tmp_path / "images", 14, seed=3)
    save(images / "<img src=x>.png", stripe_array(1, seed=8)[0])
    page = homelearn.label(run, images, tmp_path / "labels.csv", browser=False, wait=False)
    yield page
    page.stop()


@pytest.fixture
def page(browser, served):
    page, problems, requests = browser.new_page(), [], []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(served.address)
    expect(page.get_by_role("heading", name="Cluster 0")).to_be_visible()
    yield page
    assert problems == []
    assert all(url.startswith(served.address) for url in requests)


def add_class(page, name):
    page.keyboard.press("n")
    page.keyboard.type(f"{name}\n")


def ask(address, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    return (response := connection.getresponse()).status, response.read()


def test_labelling_by_keyboard_then_reviewing_and_saving(page, run, tmp_path):
    kinds = ["across", "checks", "down"]
    for name in kinds:
        add_class(page, name)
    page.get_by_role("link", name="Label", exact=True).click()
    for _ in range(12):
        name = page.locator("[aria-selected=true]").get_attribute("title")
        page.keyboard.press(str(1 + kinds.index(name.split("/")[0] if "/" in name else "across")))
    expect(page.locator("#facts")).to_contain_text("12 of 43")
    page.keyboard.press("u")
    expect(page.locator("#facts")).to_contain_text("11 of 43")
    *kept, undone = (row["label"] for row in read_rows(tmp_path / "labels.csv"))
    assert (len(kept), all(kept), undone) == (11, True, "")

    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("heading", name="No accuracy yet: it takes 17 more")).to_be_visible()
    page.get_by_role("button", name="Save predictions").click()
    expect(page.get_by_text("labels-classifier")).to_be_visible()
    homelearn.predict(run, tmp_path / "images", tmp_path / "labels.csv", tmp_path / "p.csv")
    assert read_rows(tmp_path / "labels-predictions.csv") == read_rows(tmp_path / "p.csv")
    assert homelearn.load(tmp_path / "labels-classifier").predict(stripe_array(3)) == kinds


def test_random_labels_give_an_accuracy_and_true_counts(page, tmp_path):
    files = sorted((tmp_path / "images").glob("*/*0?.png"))
    rows = "".join(f"{file.parent.name}/{file.name},{file.parent.name},random\n" for file in files)
    (tmp_path / "labels.csv").write_text("path,label,label_source\n" + rows)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_role("heading", name="Accuracy about")).to_be_visible()
    expect(page.get_by_text("Measured on the 30 random ones")).to_be_visible()
    expect(page.get_by_role("cell", name=re.compile(r"^\d+ \(\d+ to \d+\)"))).to_have_count(3)


def test_the_next_round_follows_a_finished_one(page):
    page.get_by_role("link", name="Label", exact=True).click()
    expect(page.locator("[aria-selected=true]")).to_have_count(1)
    first = page.locator(".tile").count()
    page.keyboard.press("a")
    add_class(page, "kind")
    expect(page.locator("#facts")).to_contain_text(f"{first} of 43")
    expect(page.locator(".tile figcaption").first).to_have_text("")


def test_many_at_once_from_a_gallery_and_the_map_and_a_change_of_mind(page, tmp_path):
    page.get_by_role("button", name="Select shown").first.click()
    add_class(page, "<b>x")
    expect(page.locator("#facts")).to_contain_text("8 of 43")
    page.get_by_title("Show or rename").click()
    page.get_by_label("New name").fill("kind")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="kind")).to_be_visible()

    page.get_by_role("link", name="Map").click()
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.wheel(0, 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] - 2)
    page.mouse.up()
    page.keyboard.press("1")
    expect(page.locator("#facts")).to_contain_text("43 of 43")
    assert {row["label"] for row in read_rows(tmp_path / "labels.csv")} == {"kind"}
    page.get_by_title("<img src=x>.png").dblclick()
    expect(page.get_by_role("heading", name="<img src=x>.png")).to_be_visible()
    expect(page.locator("dialog .tile")).to_have_count(13)


def test_an_edit_elsewhere_shows_and_a_full_disk_is_reported(page, tmp_path, monkeypatch):
    (tmp_path / "labels.csv").write_text(text := "path,label\ndown/down00.png,elsewhere\n")
    expect(page.locator("#classes")).to_contain_text("elsewhere")

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    expect(page.get_by_role("heading", name="Cluster 0")).to_be_visible()
    (tile := page.locator(".tile[title^=across]").first).click()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("No space left")
    assert (tile.inner_text(), (tmp_path / "labels.csv").read_text()) == ("", text)


def test_rows_that_name_no_image_are_counted_and_named(page, tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\ndown/down00.png,a\n<b>gone.png,b\n")
    page.get_by_text("1 row of the table names no image").click()
    expect(page.get_by_text("<b>gone.png (line 3)")).to_be_visible()


def test_only_its_own_tab_gets_anything(served):
    address, home = served.address, urlsplit(served.address).path
    assert urlsplit(address).hostname == "127.0.0.1"
    assert ask(address, f"{home}images/0", Host="localhost:9")[0] == 200
    refused = [
        ask(address, "/"),
        ask(address, "/images/0"),
        ask(address, f"{home[:-2]}/images/0"),
        ask(address, f"{home}images/0", Host="example.org"),
        ask(address, f"{home}api/change", {"changes": {0: "x"}}, Origin="http://example.org"),
    ]
    assert {status for status, _ in refused} == {403}
    assert {
        ask(address, home + path)[0] for path in ("images/43", "../app.py", "%2e%2e/app.py")
    } == {404}
    for changes, status in (({-1: "x"}, 404), ({0: "two\nlines"}, 400), ({0: 5}, 400)):
        assert ask(address, f"{home}api/change", {"changes": changes})[0] == status


def test_a_kill_loses_no_label_that_was_acknowledged(tmp_path):
    save_embeddings(tmp_path / "e.npz", blobs(np.arange(50) % 2))
    command = ["label", tmp_path / "e.npz", "--labels", tmp_path / "l.csv", "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-m", "homelearn", *command], stdout=subprocess.PIPE
    ) as process:
        try:
            address = process.stdout.readline().decode().strip()
            for place in range(20):
                while (
                    ask(address, f"{urlsplit(address).path}api/change", {"changes": {place: "x"}})[
                        0
                    ]
                    == 503
                ):
                    time.sleep(0.05)
        finally:
            process.kill()
    assert [row["path"] for row in read_rows(tmp_path / "l.csv")] == [f"{p}.png" for p in range(20)]
