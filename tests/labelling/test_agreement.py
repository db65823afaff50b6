"""The page and `predict` give the same classes and figures, whatever the table."""

import csv
import json
import os
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from images import CLASSES, QUICK, read_rows, write_classes

import homelearn
from homelearn import HomelearnError
from homelearn.tasks import estimate

SPELLINGS = [str, str, str.upper, " {} ".format]
SOURCES = ["random"] * 4 + ["chosen", "accepted", ""]


@pytest.fixture(scope="module")
def tiled_run(data, tmp_path_factory):
    return homelearn.train(data, tmp_path_factory.mktemp("tiled"), tile=12, **QUICK)


def ask(page, name, **question):
    address = f"{page.address}api/{name}"
    with build_opener(ProxyHandler({})).open(address, json.dumps(question).encode()) as answer:
        return json.load(answer)


def random_table(rng, root, is_tiled):
    """With other spellings and forms of paths, groups, repeats, gaps, and images elsewhere."""
    images = root / "images"
    table = rng.choice([root, images, root / "tables", root / "earlier"]) / "t.csv"
    table.parent.mkdir(exist_ok=True)
    forms = [
        lambda file: file.relative_to(images),
        lambda file: os.path.relpath(file, table.parent),
        lambda file: file,
        lambda file: file.stem,
        lambda file: "D:\\old\\" + str(file.relative_to(root)).replace("/", "\\"),
    ]
    forms = rng.choice(forms, rng.integers(1, 3))
    files = rng.choice(sorted(images.glob("*/*.png")), rng.integers(6, 20))
    rows = [(rng.choice(forms)(file), file) for file in files]
    if rng.random() < 0.3:
        rows += [(file, file) for file in sorted(root.glob("earlier/*/*00.png"))]
    if is_tiled:
        rows += [(f"{file}#x=4,y=0", file) for file in files[:3]]
    rows += [("gone.png", files[0])] * rng.integers(2)

    header = list(rng.choice([["path", "label"], ["Image", "Class"], ["id", "choice"]]))
    has_groups = rng.random() < 0.5
    has_sources = rng.random() < 0.5
    has_flaw = rng.random() < 0.1
    with table.open("w", newline="") as text:
        writer = csv.writer(text, delimiter=rng.choice(list(",;\t")))
        writer.writerow(
            [*header, "patient" if has_groups else "note", *["label_source"] * has_sources]
        )
        for path, file in rows:
            label = rng.choice(SPELLINGS)(file.parent.name) if rng.random() < 0.9 else ""
            writer.writerow(
                [path, label, int(file.stem[-2:]) // 2, *[rng.choice(SOURCES)] * has_sources]
            )
        writer.writerows([[files[0], "one", ""], [files[0], "other", ""]] * has_flaw)
    return table


def assert_alike(page, run, images, table):
    expected = homelearn.predict(run, images, table, table.with_name("expected.csv"))
    review, state = ask(page, "review"), ask(page, "state")
    assert review["estimate"] == json.loads(json.dumps(expected.estimate))
    assert review["counts"] == expected.counts
    assert [name for name, _ in state["classes"]] == expected.classes
    assert state["unmatched"]["rows"] == expected.unmatched_rows
    ask(page, "save")
    saved = read_rows(table.with_name("t-predictions.csv"))
    assert saved == read_rows(table.with_name("expected.csv"))


@pytest.mark.parametrize("seed", range(24))
def test_they_agree_on_a_random_table_and_after_changes_on_the_page(
    seed, run, tiled_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(estimate, "FEWEST_RANDOM", 4)
    rng, is_tiled = np.random.default_rng(seed), seed % 4 == 3
    run = tiled_run if is_tiled else run
    images = write_classes(tmp_path / "images", 10, seed=1)
    write_classes(tmp_path / "earlier", 10, seed=2)
    (images / "down" / "down03.png").write_text("unreadable")
    table = random_table(rng, tmp_path, is_tiled)
    try:
        page = homelearn.label(run, images, table, browser=False, wait=False)
    except HomelearnError as refusal:
        with pytest.raises(HomelearnError) as same:
            homelearn.predict(run, images, table)
        assert str(same.value) == str(refusal)  # noqa: PT017
        return
    try:
        assert_alike(page, run, images, table)
        labels = [*CLASSES, "Across", "=new"] + [None] * (not is_tiled)
        for _ in range(3):
            changes = {int(index): rng.choice(labels) for index in rng.integers(29, size=3)}
            ask(page, "change", changes=changes)
        ask(page, "rename", label=ask(page, "state")["classes"][0][0], new_label="Down")
        assert_alike(page, run, images, table)
    finally:
        page.stop()


def test_the_page_writes_each_labels_source(run, tmp_path):
    images, table = write_classes(tmp_path / "images", 20), tmp_path / "t.csv"
    page = homelearn.label(run, images, table, browser=False, wait=False)
    try:
        queue = ask(page, "suggestions")["images"]
        ask(page, "change", changes={each["id"]: each["name"].split("/")[0] for each in queue})
        ask(page, "change", changes={queue[2]["id"]: "checks"})
        sure, *others = ask(page, "predicted", kind="class", label="down")["images"]
        ask(page, "change", changes={sure["id"]: "down"})
        ask(page, "change", changes={each["id"]: "down" for each in others})
        for label in ("checks", "down", None, "down"):
            ask(page, "change", changes={others[0]["id"]: label})
        ask(page, "rename", label="down", new_label="up")
    finally:
        page.stop()
    rows = read_rows(table)
    in_queue = ["chosen", "chosen", "random"] * 10 + ["chosen"] * 2
    assert len(others) > 1
    assert [row["label_source"] for row in rows] == [
        *in_queue,
        "chosen",
        *["accepted"] * len(others),
    ]
    drawn = homelearn.select(run, images, 10, random=True).paths
    assert [row["path"] for row in rows if row["label_source"] == "random"] == drawn


def test_the_page_shows_a_table_that_it_cannot_write(run, tmp_path):
    images = write_classes(tmp_path / "images", 4)
    rows = [
        f"{name}/{name}0{n}.png,{int(name == 'down')},{int(name != 'down')}\n"
        for name in CLASSES
        for n in (0, 1)
    ]
    (table := tmp_path / "t.csv").write_text("path,down,other\n" + "".join(rows))
    page = homelearn.label(run, images, table, browser=False, wait=False)
    try:
        assert_alike(page, run, images, table)
        with pytest.raises(HTTPError, match="400"):
            ask(page, "change", changes={0: "down"})
    finally:
        page.stop()
