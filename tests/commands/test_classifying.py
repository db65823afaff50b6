"""From no labels to a saved classifier: cluster, select and predict."""

import json
import re
import shutil

import numpy as np
import pytest
from images import blobs, photographs, read_rows, save, save_embeddings, write_classes

import homelearn
from homelearn import HomelearnError


@pytest.fixture
def file(tmp_path):
    """Five classes, of which the last is rare."""
    labels = np.append(np.arange(597) % 4, [4] * 3)
    save_embeddings(tmp_path / "e.npz", blobs(labels, spread=0.4), labels)
    return tmp_path / "e.npz"


def fill_in(table, to):
    rows = (f"{row['path']},{row['path'].split('/')[0]}\n" for row in read_rows(table))
    to.parent.mkdir(exist_ok=True)
    to.write_text("path,label\n" + "".join(rows))
    return to


def test_the_count_of_clusters_is_found_and_typical_images_come_first(cli, tmp_path):
    labels = np.repeat(range(6), [90, 80, 70, 60, 50, 40])
    rows = blobs(labels, spread=0.5)
    rows[0] = blobs([0], spread=1.2, seed=1)[0]
    paths = save_embeddings(tmp_path / "e.npz", rows, labels)
    assert cli("cluster", tmp_path / "e.npz", "--out", tmp_path / "c.csv")[0] == 0
    written = read_rows(tmp_path / "c.csv")
    assert [row["path"][1] for row in written] == [row["cluster"] for row in written]
    assert written[89]["path"] == paths[0]
    assert homelearn.cluster(tmp_path / "e.npz", count=3).clusters[-1] == 2


def test_select_finds_a_rare_class_and_later_rounds_go_where_labels_are_missing(file, tmp_path):
    assert {path[1] for path in homelearn.select(file, count=12).paths} == set("01234")
    (tmp_path / "l.csv").write_text("path,label\nc0/0.png,a\nc1/1.png,b\nc2/2.png,c\n")
    chosen = homelearn.select(file, count=2, labelled=tmp_path / "l.csv").paths
    assert {path[1] for path in chosen} <= set("34")


def test_select_wastes_no_label_on_a_copy(run, tmp_path):
    for place, image in enumerate(photographs(8)):
        for turns in range(3):
            save(tmp_path / "data" / f"{place}-{turns}.png", np.rot90(image, turns))
    assert len({path[0] for path in homelearn.select(run, tmp_path / "data", 8).paths}) == 8
    (tmp_path / "l.csv").write_text("path,label\n0-0.png,a\n1-1.png,b\n")
    more = homelearn.select(run, tmp_path / "data", 6, labelled=tmp_path / "l.csv").paths
    assert {path[0] for path in more} == set("234567")
    with pytest.raises(HomelearnError, match="only 8 images are no copies"):
        homelearn.select(run, tmp_path / "data", 9)


def test_the_walk_ends_in_a_model_that_answers_alike_everywhere(cli, own, tmp_path, monkeypatch):
    images, model = write_classes(tmp_path / "images", 12, seed=4), tmp_path / "model"
    # Five a class, as the guide advises.
    assert cli("select", own, images, "--count", 15, "--out", tmp_path / "todo.csv")[0] == 0
    assert (tmp_path / "todo.html").read_text().count("<img") == 15
    labels = fill_in(tmp_path / "todo.csv", tmp_path / "elsewhere" / "done.csv")
    noise = np.random.default_rng(0).integers(2, size=(16, 16, 3), dtype=np.uint8)
    save(images / "noise.png", 255 * noise)
    flags = ["--labelled", labels, "--out", tmp_path / "p.csv", "--save", model, "--json"]
    status, out, _ = cli("predict", own, images, *flags)
    first, *rest = rows = read_rows(tmp_path / "p.csv")
    assert (status, len(rows), first["path"], first["familiar"]) == (0, 22, "noise.png", "no")
    assert all(row["path"].startswith(row["class"]) for row in rest)
    # Clopper and Pearson's lower end for 15 right of 15 is 0.025 ** (1 / 15), or 78%.
    assert json.loads(out)["accuracy_interval"] == [pytest.approx(75, abs=4), 100]

    shutil.rmtree(own)
    assert cli("predict", model, images, "--out", tmp_path / "again.csv")[0] == 0
    again = {row["path"]: row for row in read_rows(tmp_path / "again.csv")}
    assert all(again[row["path"]]["class"] == row["class"] for row in rows)
    files = [str(images / row["path"]) for row in rows[:7]]
    loaded = homelearn.load(model).predict(files)
    assert cli("export", model, "--out", tmp_path / "onnx", "--format", "onnx")[0] == 0
    monkeypatch.chdir(tmp_path / "onnx")
    card, names = (tmp_path / "onnx" / "README.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names)
    for classes, sure, familiar in (
        names["predict"](files),
        (loaded, loaded.confidences, loaded.familiar),
    ):
        assert classes == [row["class"] for row in rows[:7]]
        assert list(familiar) == [row["familiar"] == "yes" for row in rows[:7]]
        assert list(sure) == pytest.approx([float(row["confidence"]) for row in rows[:7]], abs=2e-3)

    description = json.loads((model / "classifier.json").read_text())
    (model / "classifier.json").write_text(json.dumps(description | {"format": 99}))
    assert "Upgrade" in cli("predict", model, images, "--out", tmp_path / "x.csv")[2]


def test_one_class_of_good_parts_only_marks(run, data, tmp_path):
    good = write_classes(tmp_path, 30, seed=5, classes=["across"])
    found = homelearn.predict(run, data, good)
    is_good = np.char.find(found.paths, "across/") >= 0
    assert (found.accuracy, found.classes) == (None, ["across"])
    assert np.array(found.familiar)[is_good].mean() > 0.8
    assert not np.array(found.familiar)[~is_good].any()


@pytest.mark.parametrize("suffix", ["npz", "parquet", "csv"])
def test_what_embed_wrote_stands_for_run_and_data(suffix, run, data, tmp_path):
    homelearn.embed(run, data / "train", file := tmp_path / f"e.{suffix}")
    homelearn.select(file, count=6, out=tmp_path / "todo.csv")
    labels = fill_in(tmp_path / "todo.csv", tmp_path / "done.csv")
    ready = homelearn.predict(file, labelled=labels, save=tmp_path / "model")
    assert ready.confidences == pytest.approx(
        homelearn.predict(run, data / "train", labels).confidences, abs=1e-3
    )
    assert len(homelearn.predict(tmp_path / "model", file).paths) == 48


@pytest.mark.parametrize(
    ("command", "table", "message"),
    [
        ("predict", None, "no labels"),
        ("predict", "", "it is empty"),
        ("predict", "path,label\n", "holds no labels"),
        ("predict", "path,label\nc0/0.png,\n", "holds no labels"),
        ("predict", "path,label\nother.png,a\n", "No row"),
        ("select --count 601", None, "only 600 images"),
        ("select --count 0", None, "1 or more"),
        ("cluster --count 601", None, "only 600 images"),
    ],
)
def test_what_cannot_work_gets_a_clear_message(command, table, message, cli, file, tmp_path):
    (tmp_path / "l.csv").write_text(table or "")
    flags = [] if table is None else ["--labelled", tmp_path / "l.csv"]
    status, _, err = cli(*command.split(), file, "--out", tmp_path / "out.csv", *flags)
    assert (status, message in err, (tmp_path / "out.csv").exists()) == (1, True, False), err
