import pytest
from images import save, stripe_array

from homelearn import HomelearnError
from homelearn.data.csv_files import from_cell, text_cell
from homelearn.data.sources.opening import open_source

EXPECTED = {"images/1.png": "007", "images/2.png": "NA", "images/é, b.png": "7"}
CLEAN = 'path,label\nimages/1.png,007\nimages/2.png,NA\n"images/é, b.png",7\n'


@pytest.fixture
def read(tmp_path):
    for name in EXPECTED:
        save(tmp_path / name, stripe_array(1)[0])

    def opened(content):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(tmp_path / "t.csv")

    return opened


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "path;label\nimages/1.png;007\nimages/2.png;NA\nimages/é, b.png;7\n",
        "sep=;\npath;label\nimages/1.png;007\nimages/2.png;NA\nimages/é, b.png;7",
        "Class\tFile name\n7\té, b.png\nNA\t2.png\n007\t1.png\n",
        "Labels, March\n,\n" + CLEAN + ",\n\n",
        CLEAN.replace("/", "\\"),
        CLEAN.replace("images/", "./images/").replace(",007", " , 007 "),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", ",,\n"),
        'id,label\n1,007\n2,NA\n"é, b",7\n',
        ',path,label,note\n0,1.PNG,007,"two\nlines"\n1,2.png,NA,\n2,"é, b.png",7,\n',
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, content):
    source = read(content)
    assert dict(zip(source.names, source.labels, strict=True)) == EXPECTED


def test_absolute_paths(read, tmp_path):
    assert read(CLEAN.replace("images/", f"{tmp_path}/images/")).labels == list(EXPECTED.values())


def test_a_folder_uses_the_labels_csv_inside_it(read, tmp_path):
    (tmp_path / "labels.csv").write_text(CLEAN, encoding="utf-8")
    assert open_source(tmp_path).labels == list(EXPECTED.values())


def test_missing_duplicate_and_absent_rows_are_reported(read, caplog):
    source = read("path,label\n1.png,a\ngone.png,b\n2.png,b\n1.png,a\n")
    assert source.labels == ["a", "b", None]
    said = caplog.text
    assert "missing image: gone.png (line 3)" in said
    assert "count once: 1.png (line 5)" in said
    assert "no label: images/é, b.png" in said


def test_splits_and_groups(read, caplog):
    source = read('path,label,split,patient\n1.png,a,Train,01\n2.png,b,test,01\n"é, b.png",a,,1\n')
    assert source.splits == ["train", "test", "train"]
    assert source.groups == ["01", "01", "1"]
    assert "both sides of the split" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("", "it is empty"),
        ("path,label\n", "no rows"),
        ("1.png,a\n2.png,b\n", "header row"),
        ("path,label,label\n1.png,a,b\n", "two label columns"),
        ("path,label\n1.png,a\nimages/1.png,b\n", "lines 2 and 3 disagree"),
        ("path,label\n1.png,a\né, b.png,7\n", "line 3: 3 cells"),
        ('path,label\n1.png,"a\n2.png,b\n', "line 2: a quotation mark"),
        ("path,label,split\n1.png,a,holdout\n", "'holdout'"),
        ("path,label\n,a\n", "path is empty"),
        ("path,label\n1.png,a\0\n", "control code"),
        ("path,label\nother.png,a\n", "No row"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(read, content, message):
    with pytest.raises(HomelearnError, match=message):
        read(content).labelled()


def test_an_ambiguous_name_is_refused(read, tmp_path):
    save(tmp_path / "more" / "1.png", stripe_array(1)[0])
    with pytest.raises(HomelearnError, match="could be any of"):
        read("path,label\n1.png,a\n")


@pytest.mark.parametrize("text", ["=1+1", "+x", "@a", "-", "'=a", "-1", "cat", "'tis"])
def test_cells_are_no_formulas_and_read_back(text):
    assert text_cell(text) == "-1" or text_cell(text)[0] not in "=+-@"
    assert from_cell(text_cell(text)) == text
