import pytest

from homelearn import HomelearnError
from homelearn.labelling.table import LabelTable

NAMES = ["a.png", "=b.png", "c, d.png"]


def test_a_new_table_is_made_at_the_first_label_and_names_stay_text(tmp_path):
    table = LabelTable(path := tmp_path / "labels.csv", NAMES, tmp_path / "images")
    assert not path.exists()
    assert table.change({"=b.png": "=cmd()", "c, d.png": "007"}) == {
        "=b.png": None,
        "c, d.png": None,
    }
    assert path.read_text().splitlines() == ["path,label", "./=b.png,'=cmd()", '"c, d.png",007']
    assert LabelTable(path, NAMES, tmp_path / "images").labels() == table.labels()


def test_all_else_in_the_users_table_stays_and_edits_elsewhere_are_kept(tmp_path):
    text = '\ufeffMarch\n\nnote;Label;file\n"two\nlines";x;images/a.png\n mine ;y;gone.png'
    (path := tmp_path / "labels.csv").write_text(text)
    table = LabelTable(path, NAMES, tmp_path / "images")
    path.write_text(text := text + "\n;late;images/=b.png\n")
    assert table.change({"a.png": None, "c, d.png": "z"}) == {"a.png": "x", "c, d.png": None}
    assert path.read_text() == text.replace(";x;", ";;") + ";z;images/c, d.png\n"
    assert table.labels() == {"=b.png": "late", "c, d.png": "z"}


@pytest.mark.parametrize(
    "text", ["a.png,x\n", "path,split\na.png,test\n", "path,label\nother.png,x\n"]
)
def test_a_table_that_became_unreadable_is_not_written(text, tmp_path):
    table = LabelTable(path := tmp_path / "labels.csv", NAMES, None)
    path.write_text(text)
    with pytest.raises(HomelearnError, match=r"labels\.csv"):
        table.change({"a.png": "y"})
    assert path.read_text() == text
