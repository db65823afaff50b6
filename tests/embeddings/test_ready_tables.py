"""Ready embeddings and label tables, as people save them."""

import numpy as np
import pytest
from images import blobs, save_embeddings

import homelearn
from homelearn.embeddings.file_source import open_embeddings

ROWS = blobs(np.arange(30) % 3, features=20).round(3)


def table(path, above=(), below=(), labels=("a", "b", "c")):
    lines = [["path", "label", *(f"f{column}" for column in range(20))], *above]
    lines += [[f"{n}.png", labels[n % len(labels)], *row] for n, row in enumerate(ROWS.tolist())]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in [*lines, *below]))
    return path


def test_a_row_of_units_and_the_marks_of_no_label(tmp_path):
    units = ["1", "n/a", "#/mm2", *["µm"] * 17]
    labels = ("0", "0.0", "#N/A", "-1", "", "average")
    source, rows = open_embeddings(table(tmp_path / "a.csv", [["", "", *units]], (), labels))
    assert source.labels[:6] == ["0", "0", None, None, None, "average"]
    assert np.allclose(rows, ROWS)


@pytest.mark.parametrize("cell", ["#N/A", "error", "-"])
def test_a_first_row_whose_numbers_are_missing_is_no_row_of_units(cell, tmp_path):
    with pytest.raises(homelearn.HomelearnError, match="Line 2"):
        open_embeddings(table(tmp_path / "a.csv", [["x.png", "a", *[cell] * 20]]))


@pytest.mark.parametrize("caption", ["Summe", "合計", ""])
@pytest.mark.parametrize("summary", [np.sum, np.mean, np.median, np.max])
def test_a_row_of_totals_is_told_by_its_numbers(summary, caption, tmp_path):
    row = [caption, "", *summary(ROWS, 0).round(3)]
    for line, place in ((2, "above"), (32, "below")):
        with pytest.raises(homelearn.HomelearnError, match=f"Line {line} sums up"):
            open_embeddings(table(tmp_path / "a.csv", **{place: [row]}))


@pytest.mark.parametrize("units", [",,mm", "-,-,mm", "[file],[class],[mm]"])
def test_a_row_of_units_in_a_label_table(units, tmp_path):
    save_embeddings(file := tmp_path / "rows.npz", ROWS)
    lines = "".join(f"{number}.png,{number % 3},1.5\n" for number in range(9))
    (labels := tmp_path / "labels.csv").write_text(f"path,label,size\n{units}\n{lines}")
    found = homelearn.predict(file, labelled=labels)
    assert (found.labelled, found.unmatched_rows) == (9, [])


@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_few_features_are_refused_where_directions_do_not_tell_rows_apart(width, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, (300, width))
    kinds = np.arange(300) % 3
    save_embeddings(file := tmp_path / "along.npz", (1 + 4 * kinds[:, None] + noise).astype("f4"))
    with pytest.raises(homelearn.HomelearnError, match=f"only {width} feature"):
        homelearn.cluster(file, count=3)
    if width > 3:
        save_embeddings(file, blobs(kinds, width, spread=0.05))
        assert homelearn.cluster(file, count=3).sizes == [100] * 3
