"""What `predict` writes: its table, its contact sheet, and its folders."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from images import CLASSES, read_rows, save, stripe_array, write_classes

import homelearn
from homelearn import HomelearnError


@pytest.fixture
def images(tmp_path):
    """With a table of days and notes."""
    root = write_classes(tmp_path / "images", 6, seed=3)
    with (root / "metadata.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file_name", "Day", "confidence"])
        for index, path in enumerate(sorted(root.glob("*/*.png"))):
            writer.writerow([path.relative_to(root), f"00{index % 2}", f"={path.stem}, x"])
    return root


@pytest.mark.parametrize("is_saved", [False, True])
def test_probabilities_and_the_users_columns_go_with_their_images(
    is_saved, cli, run, data, images, tmp_path
):
    homelearn.predict(run, images, data / "train", save=tmp_path / "m")
    given = [tmp_path / "m", images] if is_saved else [run, images, "--labelled", data / "train"]
    out = tmp_path / "p.csv"
    status, said, _ = cli("predict", *given, "--out", out, "--probabilities", "--by", "day")
    rows = read_rows(out)
    assert (status, list(rows[0])[4:]) == (0, [*(f"p_{c}" for c in CLASSES), "Day", "confidence_2"])
    for row in rows:
        assert row["confidence_2"] == f"'={Path(row['path']).stem}, x"
        shares = {name: float(row[f"p_{name}"]) for name in CLASSES}
        assert sum(shares.values()) == pytest.approx(1, abs=1e-3)
        assert max(shares, key=shares.get) == row["class"]
    for day, name, count in re.findall(r"(00\d) +(\w+) +(\d+)", said) or [None]:
        assert int(count) == sum((row["Day"], row["class"]) == (day, name) for row in rows)
    assert "Day, confidence" in cli("predict", *given, "--out", out, "--by", "field")[2]

    sheet = (tmp_path / "p.html").read_text()
    assert sheet.count("Runner-up") == 18
    assert sheet.count("<img") == (18 if is_saved else 18 * 5)


def test_python_always_has_the_probabilities(run, data, images, tmp_path):
    found = homelearn.predict(run, images, data / "train", save=tmp_path / "m")
    assert [found.classes[index] for index in found.probabilities.argmax(1)] == found.predicted
    loaded = homelearn.load(tmp_path / "m").predict([images / path for path in found.paths])
    np.testing.assert_allclose(loaded.probabilities, found.probabilities, atol=1e-3)


def test_corrections_are_never_overwritten(run, data, images, tmp_path):
    out = tmp_path / "p.csv"
    homelearn.predict(run, images, data / "train", out)
    homelearn.predict(run, images, data / "train", out, probabilities=True)
    homelearn.predict(run, images, data / "train", out)
    out.write_text(corrected := out.read_text().replace(",down,", ",across,", 1))
    with pytest.raises(HomelearnError, match="corrections would be lost"):
        homelearn.predict(run, images, data / "train", out)
    assert out.read_text() == corrected

    # As one from release 0.2.0, which no ledger lists.
    moved = tmp_path / "elsewhere" / "p.csv"
    moved.parent.mkdir()
    moved.write_text(old := "path,class,confidence,familiar\na.png,corrected,0.5,yes\n")
    homelearn.predict(run, images, data / "train", moved)
    assert moved.with_name("p-earlier.csv").read_text() == old


@pytest.mark.parametrize("kind", ["folder", "no links", "zip", "array"])
def test_sorting_gives_each_image_one_place_and_leaves_the_originals(
    kind, run, images, tmp_path, monkeypatch
):
    save(images / "blank" / "down00.png", np.zeros((16, 16, 3), np.uint8))
    originals = {path: path.read_bytes() for path in images.glob("*/*.png")}
    given = {"zip": shutil.make_archive(tmp_path / "a", "zip", images), "array": stripe_array(19)}
    if kind == "no links":
        monkeypatch.setattr(Path, "symlink_to", lambda *_: open("/"))  # noqa: SIM115
    examples = stripe_array(30, seed=2), ["../up", "Unsure", "a/b"] * 10
    into = tmp_path / "sorted"
    found = homelearn.predict(run, given.get(kind, images), examples, sort_into=into)
    folders = {path.name: len(list(path.iterdir())) for path in into.iterdir()}
    is_sure = np.array(found.familiar) & (np.array(found.confidences) >= 0.7)
    assert (len(folders), sum(folders.values()), folders["unsure"]) == (4, 19, (~is_sure).sum())
    assert folders["a_b"] == (is_sure & np.equal(found.predicted, "a/b")).sum() > 0
    assert homelearn.inspect(into).images == 19
    if kind != "array":
        assert sorted(path.read_bytes() for path in into.glob("*/*")) == sorted(originals.values())
    assert originals == {path: path.read_bytes() for path in images.glob("*/*.png")}


def test_sorting_refuses_a_folder_in_use_and_one_within_the_data(run, data, images, tmp_path):
    for folder, message in ((tmp_path, "new or empty"), (images / "sorted", "twice")):
        with pytest.raises(HomelearnError, match=message):
            homelearn.predict(run, images, data / "train", tmp_path / "p.csv", sort_into=folder)
    assert not (tmp_path / "p.csv").exists()


def test_with_one_class_an_unfamiliar_image_gets_none_anywhere(run, data, tmp_path, monkeypatch):
    good = write_classes(tmp_path / "good", 30, seed=5, classes=["across"])
    found = homelearn.predict(run, data / "test", good, tmp_path / "p.csv", save=tmp_path / "m")
    assert found.predicted == ["across" if each else None for each in found.familiar]
    assert len(set(found.confidences)) == 18
    assert [row["class"] for row in read_rows(tmp_path / "p.csv")[:12]] == [""] * 12
    assert found.counts["across"]["predicted"] == sum(found.familiar) > 3
    assert homelearn.evaluate(tmp_path / "m", data / "test").accuracy > 85

    homelearn.export(tmp_path / "m", tmp_path / "onnx")
    monkeypatch.chdir(tmp_path / "onnx")
    card, names = Path("README.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names)
    assert (
        names["predict"]([str(data / "test" / path) for path in found.paths])[0] == found.predicted
    )
