"""The journal beside the table: its format, and what happens when it is cut, damaged or long."""

import errno
import json

import numpy as np
import pytest
from images import blobs, save_embeddings
from tabs import labels_in

from homelearn import HomelearnError
from homelearn.collection.images import ready_collection
from homelearn.data.labels import editing
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.options import NO_OPTIONS
from homelearn.labelling import journal, steps
from homelearn.labelling.actions import Edit, Group, Label, Restore, Undo
from homelearn.labelling.session import Session
from homelearn.labelling.steps import LabelClass, new_id

FORMAT_1 = """\
{"format":1,"id":"0"}
{"classes":{"c":{"id":"c","name":"cat","key":"7","colour":3}},\
"given":{"1.png":[[null,null,"skipped"],[]]},"done":[],"undone":[]}
{"heading":{"id":"s","kind":"do","tab":"t","words":"One cat","is_of_images":true},\
"changes":[{"before":[null,null,""],"after":["c","chosen",""],"images":["0.png"]}],"classes":[]}
"""


@pytest.fixture
def opened(tmp_path, table):
    save_embeddings(tmp_path / "rows.npz", blobs(np.arange(50) % 2))

    def session():
        collection = ready_collection(tmp_path / "rows.npz")
        file = LabelFile(table, collection.locator, NO_OPTIONS, may_be_new=True)
        (session := Session(collection, file)).load()
        return session

    return session


@pytest.fixture
def file(table):
    return table.with_name(".labels.csv.homelearn-journal")


def give(session, name, *images):
    to = LabelClass(new_id(), name, "5", 0)
    return session.sync(action=Label([Group(to, list(images))], id=new_id()))


def test_format_1_opens_whole(opened, table, file):
    file.write_text(FORMAT_1)
    table.write_text("path,label,label_source\n0.png,cat,chosen\n")
    book = (session := opened()).sync()["book"]
    assert book["classes"] == [LabelClass("c", "cat", "7", 3)]
    assert [(each["after"]["note"], each["images"]) for each in book["marks"]] == [
        ("", [0]),
        ("skipped", [1]),
    ]
    session.sync(action=Undo("s", id="u"))
    assert labels_in(table) == {}


def test_a_newer_format_is_refused_and_left_alone(opened, file):
    file.write_text(text := FORMAT_1.replace('"format":1', '"format":2'))
    with pytest.raises(HomelearnError, match="has format 2"):
        opened()
    assert file.read_text() == text


def test_any_cut_or_damage_loses_no_label(opened, table, file, caplog):
    session = opened()
    for image in range(3):
        give(session, "cat", image)
    content, labels = file.read_bytes(), table.read_bytes()
    for end in range(0, len(content), 23):
        for damaged in (content[:end], content[:end] + b"\xff}\n" + content[end:]):
            file.write_bytes(damaged)
            table.write_bytes(labels)
            assert give(opened(), "dog", 9)["outcome"] == {"images": [9], "left": 0}
            assert len(opened().sync()["book"]["classes"]) == 2
            assert list(labels_in(table).values()) == ["cat", "cat", "cat", "dog"]
    assert "is damaged" in caplog.text
    assert file.with_name(f"{file.name}.damaged").exists()


def test_a_kill_between_the_two_files_offers_the_label_back(opened, table):
    give(session := opened(), "cat", 0)
    before = table.read_bytes()
    give(session, "cat", 1)
    table.write_bytes(before)
    session = opened()
    assert session.sync()["book"]["lost"] == {"count": 1, "images": [1]}
    session.sync(action=Restore(id="r"))
    assert labels_in(table) == {"0.png": "cat", "1.png": "cat"}


def test_a_step_that_the_table_did_not_take_leaves_no_trace(opened, file, monkeypatch):
    def locked(*_):
        raise PermissionError(errno.EACCES, "Permission denied", "labels.csv")

    give(session := opened(), "cat", 0)
    before = file.read_bytes()
    monkeypatch.setattr(editing, "write_whole", locked)
    answer = give(session, "dog", 1)
    assert (answer["outcome"], answer["problem"]) == (None, "labels.csv: Permission denied")
    assert (file.read_bytes(), len(answer["book"]["classes"])) == (before, 1)


def test_it_stays_small_and_another_command_follows_its_rewriting(opened, file, monkeypatch):
    monkeypatch.setattr(journal, "SLACK_BYTES", 0)
    monkeypatch.setattr(steps, "MOST_STEPS", 5)
    sessions = opened(), opened()
    for number in range(120):
        give(sessions[number // 7 % 2], f"class {number % 3}", number % 4)
    assert file.stat().st_size < 6000
    one, other = (session.sync()["book"] for session in sessions)
    assert (one["done"], one["classes"]) == (other["done"], other["classes"])
    assert (len(one["done"]), one["lost"]["count"]) == (5, 0)
    assert json.loads(file.read_text().splitlines()[0])["format"] == 1


def test_another_spelling_joins_its_class_and_a_rename_may_respell_one(opened, table):
    give(session := opened(), "well", 0)
    (well,) = give(session, " Well ", 1)["book"]["classes"]
    assert set(labels_in(table).values()) == {"well"}
    session.sync(action=Edit(well.id, "WELL", well.key, id="e"))
    assert set(labels_in(table).values()) == {"WELL"}


@pytest.mark.parametrize("name", ["-1", "#N/A", "two\nlines", "x" * 201, " "])
def test_a_name_that_would_not_be_read_back_is_refused(name, opened, table):
    assert "class" in give(opened(), name, 0)["outcome"]["refusal"]
    assert not table.exists()
