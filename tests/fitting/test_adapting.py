"""Adapting a pretrained backbone, on a tiny one."""

import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from images import photographs, same_weights, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.fitting.adapting import cached_embeddings
from homelearn.methods.catalogue import METHODS
from homelearn.runs.folder import Run

JOINED = {"pixel_encoder": "always", "budget": 0.03}


@pytest.fixture(scope="module")
def adapted(tiny_vit, data, tmp_path_factory):
    # At another size, the position embedding would be resampled.
    out = tmp_path_factory.mktemp("adapted")
    return homelearn.train(data, out, epochs=20, image_size=32, **tiny_vit)


def backbone_of(run, initial=False):
    return homelearn.load(run, initial=initial).backbone.state_dict()


def test_only_the_adapter_learns_and_it_is_compared_with_the_published_model(
    adapted, tiny_vit, data
):
    published = timm.create_model(tiny_vit["encoder"], pretrained=True, num_classes=0).eval()
    assert same_weights(backbone_of(adapted), published.state_dict())
    images = stripe_array(3, size=32)
    mean, std = (np.array(published.pretrained_cfg[key]) for key in ("mean", "std"))
    inputs = torch.from_numpy((images / 255 - mean) / std).permute(0, 3, 1, 2).float()
    initial = homelearn.load(adapted, initial=True).embed(images)
    np.testing.assert_allclose(initial, published(inputs).detach(), atol=1e-5)

    first, *_, last = adapted.metrics()
    assert last["loss"] < first["loss"]
    scores = homelearn.evaluate(adapted, data)
    assert scores.knn_top1 > max(80, scores.untrained.knn_top1)
    assert "As published" in str(scores)
    assert "as published" in " ".join(homelearn.report(adapted).reasons)
    assert not adapted.views_folder.exists()


@pytest.mark.filterwarnings("ignore::homelearn.CollapseWarning")
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"home-t2-o3-self-all"}))
def test_every_method_trains_the_adapter(method, tiny_vit, tmp_path, monkeypatch):
    monkeypatch.setattr("homelearn.fitting.lifecycle.write_report", lambda *_, **__: None)
    options = tiny_vit | {"method": method, "epochs": 2}
    before = homelearn.train(stripe_array(24), tmp_path, max_time=0, **options).weights()
    after = homelearn.train(stripe_array(24), tmp_path, **options).weights()
    changed = {name for name in after if not torch.equal(before[name], after[name])}
    assert "adapter.mlp.0.weight" in changed
    assert all(name.startswith("adapter.mlp.") for name in changed)


@pytest.mark.parametrize(("adapt", "early", "late"), [("last", False, True), ("all", True, True)])
def test_the_backbone_learns_where_asked(adapt, early, late, tiny_vit, data, tmp_path):
    run = homelearn.train(data, tmp_path, adapt=adapt, epochs=1, **tiny_vit)
    before = backbone_of(run, initial=True)
    after = backbone_of(run)
    learned = [
        not torch.equal(before[k], after[k])
        for k in (f"blocks.{n}.attn.qkv.weight" for n in (0, 3))
    ]
    assert learned == [early, late]
    assert homelearn.load(run).adapter.mlp[1].num_batches_tracked >= 400


def test_a_rate_for_the_backbone_implies_that_it_learns(tiny_vit, data, tmp_path):
    run = homelearn.train(data, tmp_path, encoder_rate=0.02, max_time=0, **tiny_vit)
    assert run.settings.encoder.adapt == "all"


@pytest.mark.parametrize("options", [{"adapt": "none"}, {"epochs": 0}])
def test_without_adapting_a_run_is_the_published_model(options, tiny_vit, data, tmp_path):
    given = {name: tiny_vit[name] for name in ("encoder", "pretrained", "device")}
    run = homelearn.train(data, tmp_path, **given, **options)
    published = homelearn.load(run, initial=True).embed(data)
    assert np.array_equal(homelearn.load(run).embed(data), published)
    assert homelearn.report(run).verdict == "Not adapted"


@pytest.mark.parametrize("more", [JOINED, {"adapt": "last"}], ids=["joined", "last"])
def test_a_run_stopped_in_every_stage_opens_and_ends_the_same(more, tiny_vit, tmp_path):
    images = stripe_array(80)
    options = tiny_vit | more | {"epochs": 1, "batch_size": 40}
    whole = homelearn.train(images, tmp_path / "whole", **options)
    pieces = Run(tmp_path / "pieces")
    stops = 0
    while not homelearn.train(images, pieces, max_time=0, **options).is_finished:
        assert np.isfinite(homelearn.load(pieces).embed(images[:2])).all()
        assert homelearn.report(pieces).verdict
        stops += 1
    assert stops >= 2
    assert same_weights(pieces.weights(), whole.weights())


@pytest.mark.parametrize(
    "harm", [shutil.rmtree, lambda folder: [f.write_bytes(b"x") for f in folder.iterdir()]]
)
def test_lost_views_are_made_again_without_the_hub(harm, tiny_vit, tmp_path):
    folder = shutil.copytree(tiny_vit["encoder"].partition(":")[2], tmp_path / "published")
    images = stripe_array(24)
    options = tiny_vit | {"epochs": 2, "encoder": f"local-dir:{folder}"}
    whole = homelearn.train(images, tmp_path / "whole", **options)
    run = homelearn.train(images, tmp_path / "run", max_time=0, **options)
    shutil.rmtree(folder)
    harm(run.views_folder)
    assert same_weights(homelearn.train(images, run, **options).weights(), whole.weights())


def test_the_report_has_the_encoders_embeddings_from_the_cached_views(tiny_vit, tmp_path):
    images = stripe_array(40)
    images[0] = 255 - images[0] // 8
    options = tiny_vit | {"epochs": 2, "precision": "float32", "max_time": 0}
    run = homelearn.train(images, tmp_path, **options)
    encoder = run.encoder()
    rows = [7, 0, 3]
    exact = torch.from_numpy(encoder.embed(images[rows]))
    assert exact[1].norm() < 0.95 * exact[0].norm()
    torch.testing.assert_close(cached_embeddings(run, encoder, rows), exact, atol=0.03, rtol=0)


def test_a_full_disk_keeps_the_views_so_far(tiny_vit, tmp_path, monkeypatch):
    images = stripe_array(80)
    original = Path.write_bytes

    def filling(self, content):
        if "backbone 1" in self.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original(self, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(OSError, match="No space left"):
            homelearn.train(images, tmp_path, epochs=1, **tiny_vit)
    assert [file.name for file in Run(tmp_path).views_folder.iterdir()] == [
        "backbone 0.safetensors"
    ]
    assert homelearn.train(images, tmp_path, epochs=1, **tiny_vit).is_finished


def test_many_images_are_fitted_on_a_sample_which_continues(tiny_vit, tmp_path):
    images = stripe_array(60)
    options = tiny_vit | {"max_images": 20, "epochs": 2}
    assert homelearn.train(images, tmp_path, max_time=0, **options).manifest().images == 20
    with pytest.raises(HomelearnError, match="other data"):
        homelearn.train(images[::-1], tmp_path, **options)
    assert homelearn.train(images, tmp_path, **options).is_finished


@pytest.mark.parametrize("bands", [1, 2, 5])
def test_no_band_is_dropped_or_mixed_with_another(bands, tiny_vit, tmp_path):
    images = np.random.default_rng(0).integers(4096, size=(12, 16, 16, bands), dtype=np.uint16)
    encoder = homelearn.load(homelearn.train(images, tmp_path, epochs=1, **tiny_vit))
    changed = images[:1].repeat(bands + 1, axis=0)
    for band in range(bands):
        changed[band, :8, :, band] = 0
    distances = torch.pdist(torch.from_numpy(encoder.embed(changed)))
    assert distances.min() > 0.01


@pytest.mark.parametrize("count", [2, 5])
def test_very_few_images_and_views_that_never_differ(count, tiny_vit, tmp_path):
    still = {"min_crop": 1, "flip": 0, "jitter": 0, "epochs": 2}
    run = homelearn.train(stripe_array(count), tmp_path, **tiny_vit, **still)
    assert np.isfinite(homelearn.load(run).embed(stripe_array(3, seed=1))).all()


def test_a_size_that_is_no_whole_number_of_patches_grows(tiny_vit, tmp_path):
    run = homelearn.train(stripe_array(6), tmp_path, image_size=18, epochs=1, **tiny_vit)
    assert run.settings.encoder.image_size == 20


def test_init_keeps_the_adapter_and_goes_on_training_it(adapted, data, tmp_path):
    same = homelearn.train(data, tmp_path / "same", init=adapted, epochs=0, device="cpu")
    assert same_weights(same.weights(), adapted.weights())
    child = homelearn.train(stripe_array(24, seed=3), tmp_path / "child", init=adapted, epochs=2)
    assert not same_weights(child.weights(), adapted.weights())
    assert torch.equal(*(r.weights()["adapter.whitenings.0.matrix"] for r in (child, adapted)))
    assert same_weights(child.weights(initial=True), adapted.weights(initial=True))
    with pytest.raises(HomelearnError, match="has components = 768"):
        homelearn.train(data, tmp_path / "other", init=adapted, components=8)


def test_an_adapter_without_steps_has_no_mlp_and_its_successor_gets_one(tiny_vit, data, tmp_path):
    bare = homelearn.train(data, tmp_path / "bare", adapt="adapter", epochs=0, **tiny_vit)
    child = homelearn.train(data, tmp_path / "child", init=bare, epochs=1)
    assert [homelearn.load(run).adapter.mlp is None for run in (bare, child)] == [True, False]


def test_compare_takes_a_pretrained_backbone(tiny_vit, data, tmp_path):
    result = homelearn.compare(data, tmp_path, ["home", "simclr"], 1, epochs=2, **tiny_vit)
    assert [len(seeds) for seeds in result.results.values()] == [1, 1]


CHECK = """
import sys
assert "homelearn" not in sys.modules
images, expected = np.load(sys.argv[1]).values()
for count in (1, 3, 7):
    assert np.abs(embed(images[:count]) - expected[:count]).max() < 1e-4
"""


@pytest.mark.parametrize("kind", ["grey and joined", "five bands in a ResNet"])
def test_both_exports_alone_reproduce_embed(kind, tiny_vit, tmp_path, caplog):
    images = stripe_array(12)[..., 0]
    options = tiny_vit | JOINED
    if "ResNet" in kind:
        timm.models._hub.save_for_hf(
            timm.create_model("test_resnet"), tmp_path / "hub", safe_serialization=True
        )
        images = np.random.default_rng(0).random((12, 16, 16, 5), np.float32)
        options = tiny_vit | {"encoder": f"local-dir:{tmp_path / 'hub'}", "image_size": 16}
    run = homelearn.train(images, tmp_path / "run", epochs=2, **options)
    out = tmp_path / "out"
    script = ""
    np.savez(tmp_path / "check.npz", images, homelearn.load(run).embed(images))
    for form in ("safetensors", "onnx"):
        homelearn.export(run, out, form)
        script += (
            re.search(r"```python\n(.*?)```", (out / "README.md").read_text(), re.S)[1] + CHECK
        )
    assert caplog.text.count("backbone alone") == 1
    command = [sys.executable, "-c", script, tmp_path / "check.npz"]
    done = subprocess.run(command, cwd=out, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_image_of_another_kind_gets_a_shorter_embedding(tiny_vit, tmp_path):
    encoder = homelearn.load(homelearn.train(stripe_array(90), tmp_path, epochs=2, **tiny_vit))
    lengths = np.linalg.norm(encoder.embed(stripe_array(40, seed=1)), axis=1)
    red = np.zeros((1, 16, 16, 3), np.uint8) + np.uint8([255, 0, 0])
    assert np.median(lengths) == pytest.approx(2**0.5, abs=1e-4)
    assert np.linalg.norm(encoder.embed(red)) < np.quantile(lengths, 0.05)


def test_bytes_and_floats_get_the_published_normalisation_alike(tiny_vit, tmp_path):
    images = stripe_array(6) // 2
    means = []
    for name, pixels in (("bytes", images), ("unit", images / 255), ("floats", images * 1.0)):
        run = homelearn.train(pixels, tmp_path / name, **tiny_vit | {"epochs": 0})
        means.append(homelearn.load(run).preprocessing.mean)
    assert means[0] == means[1] == means[2]


def test_init_keeps_the_parents_scale_for_dimmer_images(tmp_path):
    deep = stripe_array(12).astype(np.uint16) * 16
    options = {"epochs": 0, "encoder": "small"}
    parent = homelearn.train(deep, tmp_path / "parent", **options)
    child = homelearn.train(deep // 8, tmp_path / "child", init=parent, **options)
    assert np.array_equal(homelearn.load(child).embed(deep), homelearn.load(parent).embed(deep))


def test_a_transformers_size_is_rounded_up_to_whole_patches(tmp_path):
    run = homelearn.train(stripe_array(4), tmp_path, encoder="test_vit", image_size=72, epochs=0)
    assert homelearn.load(run).preprocessing.size == 80


def test_only_images_of_another_kind_get_short_embeddings(tiny_vit, tmp_path):
    run = homelearn.train(stripe_array(60), tmp_path, epochs=2, **tiny_vit)
    encoder = homelearn.load(run)
    alike = np.linalg.norm(encoder.embed(stripe_array(20, seed=1)), axis=1)
    other = np.linalg.norm(encoder.embed(photographs(10, 16) // 3), axis=1)
    assert other.max() < 0.9 * np.quantile(alike, 0.2)
    assert np.median(alike) == pytest.approx(2**0.5, abs=1e-3)
