"""Each label's source, and columns that hold no classes."""

import csv

import pytest
from images import blobs, read_rows, save_embeddings
from test_label_editing import opened

import homelearn
from homelearn import HomelearnError
from homelearn.data.labels.kinds import classes_flaw


def sources(table):
    return {name: row.source for name, row in table.current().rows.items()}


def test_the_column_is_added_once_and_every_line_keeps_its_text(tmp_path):
    lines = [
        "March",
        "note;Label;file",
        '"two\nlines";x;"a.png"',
        "note;Label;file",
        "mine;;=b.png;;",
    ]
    (path := tmp_path / "labels.csv").write_bytes("\r\n".join(lines).encode())
    table = opened(path)
    table.change({"c, d.png": "y"}, {"c, d.png": "random"})
    table.change({"c, d.png": "z", "a.png": "w"}, {"a.png": "chosen"})
    assert path.read_bytes().decode().split("\r\n") == [
        "March",
        "note;Label;file;label_source",
        '"two\nlines";w;a.png;chosen',
        "note;Label;file;label_source",
        "mine;;=b.png;;",
        ";z;c, d.png;random",
        "",
    ]
    expected = {"a.png": "chosen", "=b.png": None, "c, d.png": "random"}
    assert sources(table) == sources(opened(path)) == expected


@pytest.mark.parametrize(
    ("rows", "source"),
    [
        ("a.png,x, Random ", "random"),
        ("a.png,,chosen\na.png,x,random", "random"),
        ("a.png,x,random\na.png,x,chosen", "chosen"),
        ("a.png,y,accepted\na.png,x,random", "random"),
    ],
)
def test_an_image_has_one_source(rows, source, tmp_path):
    (path := tmp_path / "labels.csv").write_text(f"path,species,Label source\n{rows}")
    assert sources(opened(path)) == {"a.png": source}


def test_an_unknown_source_is_refused(tmp_path):
    (path := tmp_path / "labels.csv").write_text("path,label,label_source\na.png,x,randm")
    with pytest.raises(HomelearnError, match="line 2: the label_source is 'randm'"):
        opened(path)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["24.7", "3.1", "18", "0.52", "-7.25", "unknown"], "measurements"),
        ([f"{value},5 mm" for value in range(30)] * 9, "measurements"),
        (["cracked", "ok", "cracked;dirty"], "lists"),
        (["cracked|dirty", "dirty|bent", "ok"], "lists"),
        (["cracked", "dirty", "Cracked, dirty"], "lists"),
        (["['a', 'b']", "['a']"], "lists"),
        (["haze", "road", "water", "haze road", "road water", "haze road water"], "lists"),
        (["cracked;dirty", "bent;wet", "ok"], "lists"),
        (["24.7 mg/dL", "3.1 mg/dL", "8.2 mg/dL", "0.4 mg/dL", "7 mg/dL"], "measurements"),
        (["Tomato|healthy", "Tomato|blight", "Potato|healthy"], ""),
        (["0.5", "1.0", "1.5", "2.5", "5.0", "10"] * 3, ""),
        ([str(number) for number in range(1000)], ""),
        (["Tomato, blight", "Tomato, healthy", "Potato, blight"], ""),
        (["orange", "juice", "orange juice", "CD4+", "CD4", "salt & pepper", "salt"], ""),
        (["v1.2", "v1.3", "v1.4", "v2.0", "v2.1"], ""),
    ],
)
def test_measurements_and_lists_are_told_from_classes(labels, kind):
    flaw = classes_flaw(labels, "the table")
    assert f"look like {kind}" in flaw if kind else not flaw


def test_they_stop_a_command_unless_the_user_insists(cli, tmp_path):
    paths = save_embeddings(tmp_path / "e.npz", blobs([0, 1] * 20))
    with (tmp_path / "l.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["path", "label"], *([p, f"{i}.5"] for i, p in enumerate(paths[:9]))]
        )
    command = [
        "predict",
        tmp_path / "e.npz",
        "--labelled",
        tmp_path / "l.csv",
        "--out",
        tmp_path / "p.csv",
    ]
    status, _, said = cli(*command)
    assert (status, "measurements" in said, "--as-classes" in said) == (1, True, True)
    assert cli(*command, "--as-classes")[0] == 0
    assert len(read_rows(tmp_path / "p.csv")) == 31
    with pytest.raises(HomelearnError, match="measurements"):
        homelearn.select(tmp_path / "e.npz", count=2, labelled=tmp_path / "l.csv")


def test_a_change_that_would_make_the_table_unreadable_is_refused(tmp_path):
    table = opened(path := tmp_path / "labels.csv")
    table.change({"a.png": "cracked"})
    with pytest.raises(HomelearnError, match="lists"):
        table.change({"=b.png": "cracked;dirty"})
    assert opened(path).current().labels == {"a.png": "cracked"}
