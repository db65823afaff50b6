"""`train --distil-from`."""

import re
import shutil

import numpy as np
import pytest
import torch
from images import same_weights, stripe_array, write_classes

import homelearn
from homelearn import HomelearnError
from homelearn.fitting import teaching
from homelearn.fitting.assembling import assemble
from homelearn.models.hub import HubUnreachable
from homelearn.runs.folder import Run
from homelearn.training.hardware import Hardware

SMALL = {"encoder": "small", "batch_size": 12, "device": "cpu", "precision": "float32"}


@pytest.fixture(scope="module")
def teacher(run, tmp_path_factory):
    return Run(shutil.copytree(run.path, tmp_path_factory.mktemp("teacher") / "run"))


@pytest.fixture(scope="module")
def student(teacher, tmp_path_factory):
    images = write_classes(tmp_path_factory.mktemp("images"), 80, seed=3)
    out = tmp_path_factory.mktemp("student")
    return homelearn.train(images, out, distil_from=teacher, epochs=8, **SMALL)


def test_it_gives_its_teachers_embeddings_of_new_images_with_their_lengths(student, teacher, data):
    ours, theirs = (homelearn.load(run).embed(data / "test") for run in (student, teacher))
    centre = theirs.mean(0)
    cosines = torch.cosine_similarity(torch.tensor(ours - centre), torch.tensor(theirs - centre))
    ratios = np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.mean() > 0.45
    assert np.median(ratios) == pytest.approx(1, abs=0.15)
    assert homelearn.evaluate(student, data).knn_top1 > 90


def test_an_image_of_another_kind_is_shortened(student, data):
    encoder = homelearn.load(student)
    noise = 255 * np.random.default_rng(0).integers(2, size=(8, 16, 16, 3), dtype=np.uint8)
    lengths = np.linalg.norm(encoder.embed(noise), axis=1)
    encoder.student_head.whitening.matrix.zero_()
    assert (lengths < 0.9 * np.linalg.norm(encoder.embed(noise), axis=1)).all()


def test_its_report_compares_it_with_its_teacher(student):
    reasons = " ".join(homelearn.report(student).reasons)
    assert re.search(r"On 12 images that it did not train on.* mean cosine of 0\.\d+", reasons)
    assert "Beside its teacher" in reasons
    page = student.report_file.read_text(encoding="utf-8")
    assert "Error in direction" in page
    assert "Projector" not in page


def test_no_step_sees_a_held_out_image_or_its_copy(teacher, tmp_path):
    images = np.concatenate([stripe_array(40)] * 2)
    run = homelearn.train(images, tmp_path, distil_from=teacher, epochs=2, max_time=0, **SMALL)
    lessons = teaching.Lessons.read(run)
    assert lessons.is_held_out.sum() == 8
    assembly = assemble(run, Hardware(torch.device("cpu")))
    trainer = assembly.trainer
    while not trainer.is_done:
        views = assembly.views(trainer.step)
        assert torch.cdist(views.targets, lessons.targets[lessons.is_held_out]).min() > 0.1
        trainer.advance(views)


@pytest.mark.parametrize(("groups", "held_out"), [(1000, 200), (6, 1000), (3, 0)])
def test_of_a_few_large_groups_one_is_held_out(groups, held_out):
    assert teaching._held_out(np.arange(6000) % groups).sum() == pytest.approx(held_out, abs=5)


def test_it_continues_exactly_and_then_needs_no_teacher(own, data, tmp_path):
    options = SMALL | {"distil_from": own, "epochs": 2}
    whole = homelearn.train(data, tmp_path / "whole", **options)
    stopped = homelearn.train(data, tmp_path / "stopped", max_time=0, **options)
    assert not stopped.is_finished
    stopped.drop_cache()
    moved = shutil.move(own, tmp_path / "moved")
    homelearn.train(data, stopped, **options | {"distil_from": moved})
    assert same_weights(stopped.weights(), whole.weights())
    assert homelearn.train(data, whole, **options).is_finished
    assert homelearn.train(data, tmp_path / "later", init=whole, epochs=1).is_finished


def test_a_teacher_that_has_changed_is_refused(own, data, tmp_path):
    options = SMALL | {"distil_from": own, "epochs": 2}
    homelearn.train(data, tmp_path / "student", max_time=0, **options).drop_cache()
    own.write_weights({name: 2 * value for name, value in own.weights().items()}, 1)
    with pytest.raises(HomelearnError, match="no longer the teacher"):
        homelearn.train(data, tmp_path / "student", **options)


def test_the_default_student_takes_the_bands_and_tiles_of_a_joined_teacher(tiny_vit, tmp_path):
    scenes = np.repeat(np.tile(stripe_array(4)[..., :1], (1, 2, 2, 1)), 5, 3) * np.uint16(9)
    options = tiny_vit | {"pixel_encoder": "always", "budget": 0.01, "tile": 16}
    teacher = homelearn.train(scenes, tmp_path / "teacher", **options)
    brief = {"epochs": 1, "image_size": 32, "device": "cpu"}
    student = homelearn.train(scenes, tmp_path / "student", distil_from=teacher, **brief)
    assert student.settings.encoder.encoder.startswith("mobilenetv4")
    ours, theirs = (homelearn.embed(run, scenes).embeddings for run in (student, teacher))
    assert ours.shape == theirs.shape
    assert len(ours) == 16
    assert "tile" not in student.manifest().given


def test_without_the_hub_it_learns_from_scratch(teacher, data, tmp_path, monkeypatch, caplog):
    def unreachable(name):
        raise HubUnreachable("No hub.")

    monkeypatch.setattr("homelearn.fitting.student_start.default_weights", unreachable)
    run = homelearn.train(data, tmp_path, distil_from=teacher, max_time=0, device="cpu")
    assert run.settings.encoder.encoder == "small"
    assert "No hub. It learns from scratch" in caplog.text


def test_the_timm_export_alone_reproduces_embed(student, data, tmp_path, monkeypatch):
    homelearn.export(student, tmp_path)
    monkeypatch.chdir(tmp_path)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names := {})
    files = sorted(data.glob("test/*/*"))
    np.testing.assert_allclose(
        names["embed"](files), homelearn.load(student).embed(files), atol=1e-3
    )


@pytest.mark.parametrize("option", [{"method": "byol"}, {"orders": [2]}, {"adapt": "last"}])
def test_options_of_other_runs_are_refused(option, teacher, data, tmp_path):
    with pytest.raises(HomelearnError, match="does not apply with --distil-from"):
        homelearn.train(data, tmp_path, distil_from=teacher, **option)
