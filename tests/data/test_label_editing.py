import os
import subprocess
import sys

import pytest

from homelearn import HomelearnError
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.locating import Locator
from homelearn.data.labels.options import NO_OPTIONS
from homelearn.data.sources.source import Source

NAMES = ["a.png", "=b.png", "c, d.png"]
WRITER = """
import sys
from pathlib import Path
from test_label_editing import opened

table = opened(Path(sys.argv[1]), [f"{number}.png" for number in range(200)])
print(flush=True)
input()
for number in range(int(sys.argv[2]), 200, 2):
    table.change({f"{number}.png": sys.argv[2]})
"""


def opened(path, names=NAMES):
    source = Source.of_names(names, path.parent / "images")
    source.root.mkdir(exist_ok=True)
    return LabelFile(path, Locator(source), NO_OPTIONS, may_be_new=True)


def test_a_new_table_is_made_at_the_first_label_and_names_stay_text(tmp_path):
    table = opened(path := tmp_path / "labels.csv")
    assert not path.exists()
    table.change({"=b.png": "=cmd()", "c, d.png": "007"})
    assert path.read_text().splitlines() == ["path,label", "./=b.png,'=cmd()", '"c, d.png",007']
    assert opened(path).current().labels == table.current().labels


def test_all_else_in_the_users_table_stays_and_edits_elsewhere_are_kept(tmp_path):
    text = '\ufeffMarch\n\nnote;Label;file\n"two\nlines";x;images/a.png\n mine ;y;gone.png'
    (path := tmp_path / "labels.csv").write_text(text)
    table = opened(path)
    path.write_text(text := text + "\n kept ;late;images/=b.png\n")
    changes = {"a.png": None, "=b.png": "later", "c, d.png": "z"}
    table.change(changes)
    expected = text.replace(";x;", ";;").replace("late", "later") + ";z;images/c, d.png\n"
    assert path.read_text() == expected
    assert table.current().labels == {"=b.png": "later", "c, d.png": "z"}


@pytest.mark.parametrize(
    "text",
    ["a.png,x\n", "path,split\na.png,test\n", "path,label\nother.png,x\n", "path,x,y\na.png,1,0\n"],
)
def test_a_table_that_became_unreadable_or_has_no_label_column_is_not_written(text, tmp_path):
    table = opened(path := tmp_path / "labels.csv")
    path.write_text(text)
    with pytest.raises(HomelearnError, match=r"labels\.csv"):
        table.change({"a.png": "y"})
    assert path.read_text() == text


@pytest.mark.parametrize("header", ["", "path;label\n", "label\tpath\r\n"])
def test_any_file_name_keeps_its_own_label(header, tmp_path):
    names = ["a.png", " a.png", "a.png ", "A.png", "a\nb.png", "a\rb.png", "a\\b.png", "a/b.png"]
    names += [
        '"a".png',
        'a, "b".png',
        "a;b\t.png",
        "é.png",
        "e\u0301.png",
        os.fsdecode(b"\xe9.png"),
    ]
    names += ["a%20b.png", "a b.png", "-a.png", "'=a.png", "path", "a.png#x=0,y=0"]
    (path := tmp_path / "labels.csv").write_text(header, newline="")
    table = opened(path, names)
    for label in ("first", "second"):
        labels = {name: f"{label} {number}" for number, name in enumerate(names)}
        for name in names:
            table.change({name: labels[name]})
        assert opened(path, names).current().labels == table.current().labels == labels


def test_two_writers_lose_no_label(tmp_path):
    path = tmp_path / "labels.csv"
    (tmp_path / "link.csv").symlink_to(path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": os.path.dirname(__file__)}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / name, start], **pipes)
        for name, start in (("labels.csv", "0"), ("link.csv", "1"))
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    expected = {f"{number}.png": str(number % 2) for number in range(200)}
    assert opened(path, list(expected)).current().labels == expected
