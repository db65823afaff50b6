"""`detect`, with the default backbone on small parts."""

import io
import json
import re
import shutil

import numpy as np
import pytest
import torch
from images import photographs, read_rows, save
from parts import SIZE, plates, write_mvtec
from PIL import Image

import homelearn
from homelearn import HomelearnError
from homelearn.data.good_images import good_indices
from homelearn.data.sources.opening import open_source
from homelearn.fitting import detector


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_mvtec(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="module")
def fitted(parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detected")
    return homelearn.detect(parts, parts, folder / "out", save=folder / "model"), folder


@pytest.fixture(scope="module")
def model(fitted):
    return fitted[1] / "model"


@pytest.fixture(scope="module")
def quick(tiny_vit):
    return {"encoder": tiny_vit["encoder"]}


def peak(values, size):
    """In pixels."""
    return (np.array(np.unravel_index(values.argmax(), values.shape)) + 0.5) * size / values.shape


def test_mvtecs_layout_is_fitted_on_its_training_split_and_scored_on_its_test_split(fitted):
    found, _ = fitted
    scores = found.against_labels
    assert (found.good_images, scores.scored_images, scores.auroc) == (20, 9, 100)
    assert found.false_alarms == 1 / 21
    assert [kind["failed"] for kind in scores.by_kind.values()][1:] == [100, 100]
    assert 50 < scores.auroc_interval[0] < 90
    assert scores.pixel_average_precision > 50
    row, column = peak(found.maps[found.paths.index("test/scratch/000.png")], SIZE)
    assert abs(row - 26) < 4
    assert 6 < column < 20


def test_good_images_are_judged_without_themselves(fitted, model, parts):
    found, _ = fitted
    own = [s for path, s in zip(found.paths, found.scores, strict=True) if path.startswith("train")]
    assert max(own) == pytest.approx(1 / detector.MARGIN, abs=1e-5)
    assert np.median(homelearn.load(model).detect(parts / "train").scores) < 0.9 * np.median(own)


def test_the_table_has_the_worst_first(fitted):
    found, folder = fitted
    rows = read_rows(folder / "out/verdicts.csv")
    assert list(rows[0]) == ["path", "verdict", "score"]
    assert [float(row["score"]) for row in rows] == pytest.approx(
        sorted(found.scores, reverse=True), abs=1e-6
    )
    assert [row["verdict"] for row in rows] == ["fail"] * sum(found.failed) + ["pass"] * (
        len(rows) - sum(found.failed)
    )


def test_a_saved_detector_works_alone_and_finds_the_masks_beside_the_test_folder(
    cli, fitted, model, parts, tmp_path, monkeypatch
):
    monkeypatch.setattr("homelearn.models.backbones.default_weights", None)
    status, out, _ = cli("detect", model, parts / "test", "--out", tmp_path, "--json")
    again = json.loads(out)
    assert (status, again["scores"]) == (0, fitted[0].scores[:9])
    before = fitted[0].against_labels.pixel_average_precision
    assert again["against_labels"]["pixel_average_precision"] == pytest.approx(before, abs=0.1)


def test_another_product_fails_and_is_called_so(model):
    found = homelearn.load(model).detect(photographs(3))
    assert (found.failed, found.unlike_images) == ([True] * 3, 3)
    assert "another product" in str(found)


def test_a_coloured_stain_on_a_grey_part_fails(model):
    stained = np.dstack(plates(1, 5) * 3)
    stained[24:32, 8:16] = (255, 110, 80)
    assert homelearn.load(model).detect([stained]).failed == [True]


def test_an_unreadable_image_gets_no_verdict_and_is_named(model, parts, tmp_path):
    data = shutil.copytree(parts / "test/good", tmp_path / "data")
    (data / "001.png").write_bytes((data / "001.png").read_bytes()[:100])
    found = homelearn.detect(model, data, tmp_path / "out")
    assert (found.paths, found.unreadable) == (["000.png", "002.png", "003.png"], ["001.png"])
    with pytest.raises(HomelearnError, match=r"001\.png"):
        homelearn.load(model).detect(data)


def test_the_page_lays_each_map_over_its_image_and_shows_names_as_text(model, browser, tmp_path):
    save(tmp_path / "data/a.png", plates(1, 1)[0])
    save(tmp_path / "data/=<b>&.png", plates(1, 2, scratched=True)[0])
    homelearn.detect(model, tmp_path / "data", tmp_path / "out")
    assert read_rows(tmp_path / "out/verdicts.csv")[0]["path"] == "./=<b>&.png"
    page = browser.new_page()
    page.goto((tmp_path / "out/detect.html").as_uri())
    worst = page.locator("figure").first
    assert re.fullmatch(r"Fail, \d\.\d\d\s*=<b>&\.png", worst.inner_text().strip())
    picture, heat = worst.locator("img").all()
    assert picture.bounding_box() == heat.bounding_box()
    page.uncheck("#heat")
    assert not heat.is_visible()


@pytest.mark.parametrize("is_tiled", [False, True])
def test_the_export_gives_the_same_verdicts(is_tiled, quick, tmp_path, monkeypatch):
    images = plates(8) + plates(2, 1) + plates(2, 2, scratched=True)
    if is_tiled:
        images = [np.tile(image, 5)[:, :, None].repeat(14, 2) * np.uint16(9) for image in images]
    found = homelearn.detect(images[:8], images[8:], save=tmp_path / "model", **quick)
    homelearn.export(tmp_path / "model", tmp_path / "onnx")
    monkeypatch.chdir(tmp_path / "onnx")
    card = (tmp_path / "onnx/README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names := {})
    scores, failed, maps = zip(*map(names["detect"], images[8:]), strict=True)
    assert list(failed) == found.failed
    assert scores == pytest.approx(found.scores, rel=1e-3)
    assert maps[3].max() == pytest.approx(found.maps[3].max(), rel=1e-3)
    assert len(maps[3]) == (2 if is_tiled else len(found.maps[3]))


def test_a_score_that_is_no_number_fails(model):
    loaded = homelearn.load(model)
    pixels = torch.from_numpy(loaded.framing.read(plates(1)[0]).tiles)
    _, failed, _ = loaded(torch.cat([pixels, pixels * torch.nan]))
    assert failed.tolist() == [False, True]


def test_copies_and_groups_count_once(quick, tmp_path):
    def recompressed(image):
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
        return np.asarray(Image.open(file))

    good = [*photographs(12)]
    found = homelearn.detect([*good, *good, *map(recompressed, good)], good[:1], **quick)
    assert found.good_images == 12
    assert "Too few for the 5% that was asked, which needs 19" in str(found)
    for number, image in enumerate(good):
        save(tmp_path / f"{number}.png", image)
    rows = "".join(f"{number}.png,{number // 3}\n" for number in range(12))
    (tmp_path / "good.csv").write_text("path,lot\n" + rows)
    found = homelearn.detect(tmp_path / "good.csv", good[:1], group_column="lot", **quick)
    assert (found.good_images, found.false_alarms) == (4, 0.2)


@pytest.mark.parametrize("variants", [1, 3])
def test_parts_that_differ_only_by_noise_are_no_copies(variants, quick):
    noise = np.random.default_rng(0).integers(3, size=(12, 48, 48, 3), dtype=np.uint8)
    good = photographs(variants).clip(0, 250).repeat(12 // variants, 0) + noise
    assert homelearn.detect(good, good[:1], **quick).good_images == 12


@pytest.mark.parametrize(
    "deepen", [lambda x: x * np.uint16(16), lambda x: np.dstack([x / np.float32(900)] * 3)]
)
def test_deep_images_get_the_verdicts_of_plain_ones(deepen, tmp_path):
    images = [deepen(image) for image in plates(6) + plates(1, 2, scratched=True)]
    options = {"false_alarms": np.float64(0.2), "tile": np.int64(0), "save": tmp_path}
    found = homelearn.detect(images[:6], images[6:], **options)
    assert (found.failed, found.unlike_images) == ([True], 0)
    assert homelearn.detect(homelearn.load(tmp_path), images[6:]).scores == found.scores


@pytest.mark.parametrize(
    ("classes", "taken"),
    [
        (["ok_front", "def_front", "not ok"], [0]),
        (["monday", "tuesday"], [0, 1]),
        (["0", "1"], None),
        (["fine", "Defective"], None),
    ],
)
def test_known_defects_are_not_taken_as_good(classes, taken):
    source = open_source((plates(len(classes)), classes))
    if taken:
        assert good_indices(source) == taken
    else:
        with pytest.raises(HomelearnError, match="Give the good ones alone"):
            good_indices(source)


def test_a_defective_image_among_the_good_is_named_and_its_like_still_ranks_first():
    good = plates(14) + plates(1, 7, scratched=True)
    found = homelearn.detect(good, plates(1, 8, scratched=True) + plates(4, 9))
    assert found.suspects[0] == "14"
    assert found.scores[0] > 1.2 * max(found.scores[1:])


def test_of_many_good_images_a_bounded_number_is_read_and_fewer_are_learned(quick, monkeypatch):
    monkeypatch.setattr(detector, "IMAGES_DRAWN", (30, 30))
    monkeypatch.setattr(detector, "MOST_TILES_LEARNED", 10)
    monkeypatch.setattr(detector, "MARGIN", 1.0001)
    images = photographs(60, 12)
    found = homelearn.detect(images, images, false_alarms=0.2, **quick)
    assert (found.good_images, found.false_alarms) == (30, 6 / 31)
    assert 5 <= sum(found.failed) <= 20


def test_a_defect_in_one_of_five_deep_bands_is_found_at_its_place_in_a_strip():
    rng = np.random.default_rng(0)
    strips = rng.normal(30_000, 20, (7, 16, 150, 5)).astype(np.uint16)
    strips[-1, 5:11, 110:116, 4] += 150
    found = homelearn.detect(strips[:5], strips[5:], axes="HWC")
    assert found.failed[1]
    assert found.scores[1] > 1.3 * found.scores[0]
    assert peak(found.maps[1], np.array([16, 150])) == pytest.approx([8, 113], abs=6)


def test_parts_that_turn_pass_at_a_new_angle():
    def turned(images, angles):
        pairs = zip(images, angles, strict=True)
        framed = ((Image.fromarray(np.pad(i, 5, "edge")), angle) for i, angle in pairs)
        return [image.rotate(angle, Image.BICUBIC, fillcolor=50) for image, angle in framed]

    good = turned(plates(6), range(0, 90, 15))
    found = homelearn.detect(good, turned(plates(1, 1) + plates(1, 2, scratched=True), (130, 130)))
    assert found.scores[0] < 1.1 / detector.MARGIN < 1.2 / detector.MARGIN < found.scores[1]


def test_bad_input_gets_a_message_and_loses_nothing(cli, model, parts, run, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.png").write_bytes((parts / "test/good/000.png").read_bytes()[:100])
    damaged = shutil.copytree(model, tmp_path / "damaged")
    with (damaged / "detector.safetensors").open("r+b") as file:
        file.seek(-9, 2)
        file.write(b"scratched")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/verdicts.csv").write_text("mine")
    cases = {
        "holds no images": [tmp_path / "empty"],
        "No image of": [tmp_path / "broken"],
        "at least 3 good images": [parts / "test/good/000.png"],
        "is damaged": [damaged],
        "is a run or a classifier": [run.path],
        "between 0 and 1": [parts, "--false-alarms", 5],
        "--tile must be": [parts, "--tile", -1],
        "plain vision transformer": [parts, "--encoder", "resnet18"],
        "keeps what it was fitted with": [model, "--false-alarms", 0.01],
        "a folder of its own": [parts, "--save", run.path],
        "holds the images": [parts, "--save", parts],
        "is a file": [parts, "--out", tmp_path / "mine/verdicts.csv/out"],
        "would be lost": [parts, "--out", tmp_path / "mine"],
    }
    for message, (good, *flags) in cases.items():
        status, _, err = cli("detect", good, parts / "test", "--out", tmp_path / "out", *flags)
        assert (status, message in err) == (1, True), err
    assert (tmp_path / "mine/verdicts.csv").read_text() == "mine"
    assert "is a detector" in cli("predict", model, parts, "--out", tmp_path / "a.csv")[2]
