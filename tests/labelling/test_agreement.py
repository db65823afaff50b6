"""The page and `predict` give the same classes and figures, whatever the table."""

import csv
import json
import os

import numpy as np
import pytest
from images import CLASSES, QUICK, read_rows, write_classes
from tabs import ask, give

import homelearn
from homelearn import HomelearnError
from homelearn.tasks import estimate

SPELLINGS = [str, str, str.upper, " {} ".format]
SOURCES = ["random"] * 4 + ["chosen", "accepted", ""]


@pytest.fixture(scope="module")
def tiled_run(data, tmp_path_factory):
    return homelearn.train(data, tmp_path_factory.mktemp("tiled"), tile=12, **QUICK)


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
    review, state = ask(page.address, "predictions"), ask(page.address, "sync")
    assert review["estimate"] == json.loads(json.dumps(expected.estimate))
    assert review["counts"] == expected.counts
    assert {each["name"] for each in state["book"]["classes"]} >= set(expected.classes)
    assert state["unmatched"]["names"] == expected.unmatched_rows
    ask(page.address, "save")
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
            assert "refusal" not in give(page.address, changes)["outcome"]
        first = ask(page.address, "sync")["book"]["classes"][0]
        rename = {"kind": "edit", "id": "e", "class_id": first["id"], "name": "Down", "key": ""}
        assert "refusal" not in ask(page.address, "sync", action=rename)["outcome"]
        assert_alike(page, run, images, table)
    finally:
        page.stop()


def test_the_page_writes_each_labels_source(run, serve, tmp_path, table):
    address = serve(images := write_classes(tmp_path / "images", 30)).address
    names = ask(address, "images")["names"]
    queue = ask(address, "queue")
    give(address, {image: names[image].split("/")[0] for image in queue}, in_queue=True)
    give(address, {queue[2]: "checks"})
    in_queue = ["chosen", "chosen", "random"] * 10 + ["chosen"] * 2
    assert [row["label_source"] for row in read_rows(table)] == in_queue

    # An image that was drawn is no random label if it gets its label elsewhere, unseen.
    unseen = ask(address, "queue")[2]
    give(address, {unseen: "down"})
    others = sorted(set(range(90)) - {*queue, unseen})
    give(address, dict.fromkeys([*queue, *others], "down"), is_accepted=True)
    give(address, {others[0]: "down"})
    rows = read_rows(table)
    assert [row["label_source"] for row in rows] == [*in_queue, *["chosen"] * 2, *["accepted"] * 56]
    drawn = homelearn.select(run, images, 30, random=True).paths
    assert [row["path"] for row in rows if row["label_source"] == "random"] == drawn[:10]

    # The draw goes on among accepted predictions.
    later = [name for name in drawn[10:] if names.index(name) in others[1:]]
    assert [names[image] for image in ask(address, "queue")] == later[:10]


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
        assert "cannot be written" in give(page.address, {0: "down"})["problem"]
    finally:
        page.stop()
