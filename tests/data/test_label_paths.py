"""Which image a row names, wherever its path was written."""

import os
import shutil
from pathlib import Path

import pytest
from images import read_rows, save, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.locating import Locator
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.opening import open_source

NAMES = ["0.png", "1.png", "sub/2.png"]
LABELS = dict(zip(NAMES, "abc", strict=True))


def shoot(folder, seed, names=NAMES):
    for name, image in zip(names, stripe_array(len(names), seed=seed), strict=True):
        save(folder / name, image)
    return folder


@pytest.fixture
def day2(tmp_path):
    return shoot(tmp_path / "scans" / "day2", seed=2)


def join(data, table, paths, labels="abcdef", **options):
    table.parent.mkdir(parents=True, exist_ok=True)
    table.write_text("path,label\n" + "".join(map("{},{}\n".format, paths, labels)))
    return LabelFile(table, Locator(open_source(data)), TableOptions(**options)).current()


@pytest.mark.parametrize(
    "start",
    [
        "",
        "../scans/day2/",
        "{root}/scans/day2/",
        "{root}/link/",
        "day2/",
        "scans/day2/",
        "C:\\Users\\ann\\Day2\\",
        "/mnt/gone/pictures/",
        "file:///home/ann/my%20pictures/",
        "pictures/",
    ],
)
def test_a_path_names_its_image_wherever_it_was_written(start, day2, tmp_path):
    (tmp_path / "link").symlink_to(day2)
    paths = [start.format(root=tmp_path) + name for name in [*NAMES, "sub/1.png"]]
    found = join(day2, tmp_path / "tables" / "t.csv", paths)
    assert (found.labels, len(found.unmatched)) == (LABELS, 1)


@pytest.mark.parametrize("start", ["day1/", "D:/scans/day1/", "monday/", "/gone/monday/"])
def test_paths_of_another_day_never_label_this_one(start, day2, tmp_path):
    shoot(day2.with_name("monday"), seed=1)
    with pytest.raises(HomelearnError, match=r"No row.*--paths-from"):
        join(day2, tmp_path / "tables" / "t.csv", [start + name for name in NAMES])
    both = join(day2, tmp_path / "tables" / "t.csv", [f"{start}0.png", "/old/day2/1.png"])
    assert (both.labels, len(both.unmatched)) == ({"1.png": "b"}, 1)


def test_a_missing_file_is_not_taken_for_another_of_its_name(day2, tmp_path):
    paths = ["0.png", "cats/1.png", f"{day2}/sub/2.png", f"{day2}/cats/1.png"]
    assert join(day2, tmp_path / "t.csv", paths).labels == {"0.png": "a", "sub/2.png": "c"}


def test_two_days_files_of_the_same_names_are_refused_until_the_user_tells(day2, tmp_path):
    day1 = shoot(tmp_path / "day1", seed=1)
    with pytest.raises(HomelearnError, match=r"line 2 is ambiguous.*--paths-from"):
        join(day2, day1 / "t.csv", NAMES)
    assert join(day2, day1 / "t.csv", NAMES, paths_from=day2).labels == LABELS
    of_day1 = join(day2, day1 / "t.csv", NAMES, paths_from=day1)
    assert of_day1.labels == {str(day1 / name): label for name, label in LABELS.items()}


def test_the_folder_that_explains_far_more_rows_is_meant(day2, tmp_path):
    day1 = shoot(tmp_path / "day1", seed=1, names=["0.png", "7.png", "8.png"])
    assert join(day2, day1 / "t.csv", NAMES).labels == LABELS
    assert len(join(day2, day1 / "t.csv", ["0.png", "7.png", "8.png"]).outside) == 3


def test_a_copy_of_the_data_beside_the_table_is_the_data(day2, tmp_path):
    archive = shutil.make_archive(tmp_path / "day2", "zip", day2)
    copy = shutil.copytree(day2, tmp_path / "copy")
    for data in (day2, archive):
        assert join(data, copy / "t.csv", NAMES).labels == LABELS


def test_train_csv_is_about_the_train_folder(tmp_path):
    for seed, split in enumerate(("train", "test")):
        shoot(tmp_path / split, seed)
    table = tmp_path / "trainLabels.csv"
    assert list(join(tmp_path, table, "01").labels) == ["train/0.png", "train/1.png"]
    assert join(tmp_path / "test", table, "01").outside == {
        f"{tmp_path}/train/{n}.png" for n in "01"
    }
    assert open_source(table).names == [f"train/{name}" for name in NAMES]


def test_a_table_as_data_may_lie_anywhere(day2, tmp_path):
    join(day2, table := tmp_path / "tables" / "t.csv", [day2 / name for name in NAMES])
    assert homelearn.inspect(table).classes == dict.fromkeys("abc", 1)


def test_select_writes_paths_that_cannot_mean_the_files_beside_its_table(run, day2):
    shoot(day2.parent, seed=1)
    homelearn.select(run, day2, 2, table := day2.parent / "t.csv")
    paths = [row["path"] for row in read_rows(table)]
    assert set(join(day2, table, paths).labels) == {os.path.relpath(p, "day2") for p in paths}


def test_predict_learns_from_images_outside_and_counts_the_rows_that_name_none(
    run, day2, tmp_path, caplog
):
    shoot(tmp_path / "old", seed=1)
    join(
        day2,
        table := tmp_path / "t.csv",
        ["old/0.png", "old/1.png", "scans/day2/0.png", "x.png"],
        "abab",
    )
    found = homelearn.predict(run, day2, table)
    assert (found.labelled, sorted(found.paths)) == (3, ["1.png", "sub/2.png"])
    assert found.unmatched_rows == homelearn.inspect(table).unmatched_rows == ["x.png (line 5)"]
    assert "Left out 1 row" in caplog.text


def test_ready_embeddings_take_paths_from_any_folder(run, day2, tmp_path):
    embedded = homelearn.embed(run, day2)
    for start in ("", f"{day2}/", "scans/day2/"):
        Path(table := tmp_path / "t.csv").write_text(
            f"path,label\n{start}0.png,a\n{start}1.png,b\n"
        )
        assert homelearn.predict(embedded, labelled=table).paths == ["sub/2.png"]


@pytest.mark.parametrize(
    ("inner", "paths"),
    [("", "012"), ("images", NAMES), ("", [f"/data/upload/1/0a1b2c3d-{n}.png" for n in "01"])],
)
def test_the_other_days_files_are_noticed_however_the_table_names_them(
    inner, paths, day2, tmp_path
):
    shoot(tmp_path / "day1" / inner, seed=1)
    with pytest.raises(HomelearnError, match="ambiguous"):
        join(day2, tmp_path / "day1" / "t.csv", paths)


def test_an_archive_stands_for_the_folder_of_its_name(day2, tmp_path):
    archive = shutil.make_archive(tmp_path / "day2", "zip", day2)
    assert join(archive, tmp_path / "t.csv", [f"day2/{name}" for name in NAMES]).labels == LABELS
    with pytest.raises(HomelearnError, match="No row"):
        join(archive, tmp_path / "t.csv", [f"day1/{name}" for name in NAMES])


@pytest.mark.parametrize(("folder", "table"), [("day1", "day1/t.csv"), ("train", "train.csv")])
def test_a_deleted_file_is_not_replaced_by_its_namesake_in_another_folder(folder, table, tmp_path):
    shoot(tmp_path / folder, 1, NAMES[:1])
    shoot(tmp_path / "test", 2)
    found = join(tmp_path, tmp_path / table, NAMES[:2])
    assert (found.labels, len(found.unmatched)) == ({f"{folder}/0.png": "a"}, 1)
    rows = [f"{folder}/{name}" for name in NAMES[:2]]
    assert join(tmp_path, tmp_path / "t.csv", rows, paths_from=tmp_path).labels == found.labels


def test_a_row_outside_does_not_hide_those_that_end_as_the_datas_paths_do(day2, tmp_path):
    shoot(tmp_path / "extra", 1, ["x.png"])
    found = join(day2, tmp_path / "t.csv", ["0", "2.png", "extra/x.png"])
    assert list(found.labels) == ["0.png", "sub/2.png", str(tmp_path / "extra" / "x.png")]


def test_an_absolute_path_names_its_file_whichever_folder_the_table_is_about(day2, tmp_path):
    shoot(tmp_path / "old", 1, ["0.png", "x.png"])
    outside = str(tmp_path / "old" / "x.png")
    found = join(day2, tmp_path / "old" / "t.csv", [*NAMES, outside])
    assert found.labels == LABELS | {outside: "d"}


@pytest.mark.parametrize(
    ("data", "table", "paths", "paths_from"),
    [
        ("test", "train.csv", ["0"], None),
        ("test", "train.csv", [], None),
        ("test", "old/t.csv", ["x"], None),
        ("test", "t.csv", ["photos/0"], None),
        ("test", "t.csv", ["s3://bucket/photos/0.png"], None),
        ("test", "t.csv", ["0.png"], "train"),
        ("test.zip", "train/t.csv", [], None),
    ],
)
def test_a_new_row_names_its_image_and_moves_no_other(data, table, paths, paths_from, tmp_path):
    shoot(tmp_path / "train", 1)
    shoot(tmp_path / "old", 3, ["x.png"])
    shutil.make_archive(tmp_path / "test", "zip", shoot(tmp_path / "test", 2))
    options = {"paths_from": paths_from and tmp_path / paths_from}
    expected = join(tmp_path / data, tmp_path / table, paths, **options).labels
    for name in NAMES[1:]:
        locator = Locator(open_source(tmp_path / data))
        file = LabelFile(tmp_path / table, locator, TableOptions(**options))
        assert file.current().labels == expected
        file.change({name: "new"})
        expected = expected | {name: "new"}
    assert (
        LabelFile(tmp_path / table, locator, TableOptions(**options)).current().labels == expected
    )
    assert "s3:/b" not in (tmp_path / table).read_text()
