"""A saved classifier, on images from another day."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from images import CLASSES, save, stripe_array

import homelearn
from homelearn.augment.conditions import Conditions, under

IMAGES = stripe_array(240, seed=3)
LABELS = np.array(CLASSES)[np.arange(240) % 3]
NEW = stripe_array(90, seed=4)
DARK = NEW // 2


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    homelearn.predict(run, IMAGES, (IMAGES[:15], LABELS[:15]), save=folder)
    return folder


def test_the_command_says_how_images_differ_and_only_if_they_do(cli, model, tmp_path):
    for name, images, changes in (("same", NEW, []), ("dark", DARK, ["darker"])):
        for number, image in enumerate(images):
            save(tmp_path / name / LABELS[number] / f"{number}.png", image)
        command = ("predict", model, tmp_path / name, "--out", tmp_path / f"{name}.csv")
        found = json.loads(cli(*command, "--json", "--each-alone")[1])
        assert (found["shifted"], found["changes"]) == (bool(changes), changes)
        assert ("are darker" in cli(*command)[1]) == bool(changes)
        assert ("are darker" in homelearn.evaluate(model, tmp_path / name).note) == bool(changes)


def test_scoring_each_alone_gives_the_accuracy_of_predicting_so(model):
    dim = (NEW * 0.75).astype(np.uint8)
    for each_alone in (False, True):
        found = homelearn.load(model).predict(dim, each_alone=each_alone)
        scores = homelearn.evaluate(model, (dim, LABELS[:90]), each_alone=each_alone)
        assert scores.accuracy == pytest.approx(100 * np.mean(found == LABELS[:90]), abs=0.1)
        assert scores.unfamiliar_images == found.familiar.count(False)


def test_darkness_is_not_unfamiliar(model):
    loaded = homelearn.load(model)
    assert np.mean(loaded.predict(DARK).familiar) > 0.8
    loaded.corrector = None
    assert np.mean(loaded.predict(DARK).familiar) < 0.5


def test_a_failed_cameras_frames_stay_unfamiliar(model):
    frames = np.zeros_like(NEW[:30])
    assert not any(homelearn.load(model).predict(frames).familiar)
    assert not homelearn.load(model).predict(np.concatenate([frames[:1], NEW])).familiar[0]


def test_the_export_corrects_as_each_image_alone_is(model, tmp_path):
    homelearn.export(model, tmp_path)
    images = np.concatenate([NEW[:10], DARK[:10]])
    pixels = images.transpose(0, 3, 1, 2) / np.float32(255)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    _, confidences, familiar = session.run(["class", "confidence", "familiar"], {"images": pixels})
    found = homelearn.load(model).predict(images, each_alone=True)
    assert found.familiar == familiar.tolist()
    assert found.confidences == pytest.approx(confidences, abs=1e-3)


def test_a_classifier_of_few_images_cannot_tell(run, tmp_path):
    homelearn.predict(run, IMAGES[:12], (IMAGES[:6], LABELS[:6]), save=tmp_path)
    assert homelearn.predict(tmp_path, DARK[:10]).shifted is None


def test_conditions_clip_only_a_cameras_pixels_and_zoom_about_the_middle():
    images = torch.full((1, 3, 32, 32), 0.8)
    light = Conditions(exposure=0.3, warmth=0.1)
    expected = 0.8 * np.exp([0.4, 0.3, 0.2])
    assert under(images, light, bounded=False)[0, :, 0, 0] == pytest.approx(expected)
    assert under(images, light)[0, :, 0, 0] == pytest.approx(expected.clip(max=1))
    images = torch.zeros(1, 1, 32, 32)
    images[:, :, 12:20, 12:20] = 1
    for factor in (0.75, 2):
        zoomed = under(images, Conditions(zoom=np.log(factor)))
        assert float(zoomed.sum()) == pytest.approx(64 * factor**2, rel=0.05)
        assert torch.allclose(zoomed, zoomed.flip(2, 3), atol=1e-4)
