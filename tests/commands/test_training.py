import copy
import re
import tomllib

import numpy as np
import pytest
import tifffile
import timm
import torch
from images import QUICK, QUICK_FLAGS, same_weights, save, stripe_array, write_classes
from torch import nn

import homelearn
from homelearn import CollapseWarning, HomelearnError
from homelearn.runs.folder import Run
from homelearn.settings.sections import Settings


def test_a_run_folder_holds_its_files_and_no_cache(run):
    expected = {
        "config.toml",
        "metrics.jsonl",
        "checkpoint.pt",
        "encoder.safetensors",
        "report.html",
    }
    assert expected <= {file.name for file in run.path.iterdir()}
    assert not run.cache_folder.exists()
    assert run.manifest().images == 48
    assert torch.load(run.checkpoint_file, weights_only=True)["step"] == 40


def test_metrics_hold_each_term_and_the_monitors(run):
    first, *_, last = run.metrics()
    terms = {"loss", "invariance", "order_2", "order_3"}
    assert terms | {"effective_rank", "projector_effective_rank", "view_agreement"} <= set(first)
    assert last["step"] == 40
    assert last["loss"] < first["loss"]
    assert last["knn_top1"] > 80


def test_settings_are_printed_and_config_toml_repeats_the_run(cli, data, tmp_path):
    status, out, err = cli("train", data, "--out", tmp_path / "a", *QUICK_FLAGS)
    assert (status, out) == (0, "")
    text = (tmp_path / "a" / "config.toml").read_text()
    assert tomllib.loads(text) == {
        "pretrained": False,
        "epochs": 2,
        "batch_size": 12,
        "head": [32, 16],
    }
    everything = tomllib.loads(re.sub(r"(?m)^# (?=\w+ =)", "", text))
    assert Settings.from_dict(everything) == Run(tmp_path / "a").settings
    assert all(f"{name}=" in err for name in everything)
    assert "queue_size" not in everything
    again = homelearn.train(
        data, tmp_path / "b", config=tmp_path / "a" / "config.toml", device="cpu"
    )
    assert same_weights(again.weights(), Run(tmp_path / "a").weights())
    other = homelearn.train(data, tmp_path / "c", seed=1, **QUICK)
    assert not same_weights(other.weights(), again.weights())


def test_training_leaves_the_callers_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    homelearn.train(stripe_array(12), tmp_path, **QUICK)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("count", [2, 5, 13])
def test_fewer_images_than_the_batch_and_a_last_batch_of_one(count, tmp_path):
    run = homelearn.train(stripe_array(count), tmp_path, **QUICK)
    assert run.settings.loop.batch_size == min(count, 12)
    assert run.metrics()[-1]["step"] == 2


def test_mixed_sizes_depths_and_grey_among_colour(tmp_path):
    for index, image in enumerate(stripe_array(12, size=40)):
        kinds = [image, image[:17, :, 0], image[:, :9], image[:, :, 0].astype(np.uint16) * 16]
        save(tmp_path / "data" / f"{index}.png", kinds[index % 4])
    encoder = homelearn.load(homelearn.train(tmp_path / "data", tmp_path / "run", **QUICK))
    assert encoder.preprocessing.ranges == {"uint16": (0, 4095), "uint8": (0, 255)}
    assert np.isfinite(encoder.embed(tmp_path / "data")).all()


def test_every_band_reaches_the_encoder(tmp_path):
    images = np.random.default_rng(0).integers(4096, size=(12, 16, 16, 5), dtype=np.uint16)
    for index, image in enumerate(images):
        tifffile.imwrite(
            tmp_path / f"{index}.tif", image, photometric="minisblack", planarconfig="contig"
        )
    run = homelearn.train(tmp_path, tmp_path / "run", **QUICK)
    assert (run.settings.augment.hue, run.settings.augment.greyscale) == (0, 0)
    changed = images[:1].repeat(6, axis=0)
    for band in range(5):
        changed[band, :, :, band] = images[1, :, :, band]
    *others, original = homelearn.load(run).embed(changed)
    assert not any(np.allclose(other, original) for other in others)
    with pytest.raises(HomelearnError, match="has 3 bands, and the encoder takes 5"):
        homelearn.load(run).embed(stripe_array(1))


def test_unreadable_files_are_named_and_more_than_a_tenth_stop_the_run(cli, tmp_path):
    root = write_classes(tmp_path / "data", 6)
    for name in ("down/[red]a.png", "down/b\x1b.jpg"):
        (root / name).write_bytes(b"")
    status, _, err = cli("train", root, "--out", tmp_path / "a", *QUICK_FLAGS)
    assert status == 0
    assert "down/[red]a.png" in err
    assert "down/b\\x1b.jpg" in err
    assert "Skipped 2 of 20" in err
    (root / "c.png").write_bytes(b"")
    status, _, err = cli("train", root, "--out", tmp_path / "b", *QUICK_FLAGS)
    assert status == 1
    assert "More than a tenth" in err


def test_an_own_module_is_trained_as_a_copy(tmp_path):
    class Own(nn.Sequential):
        def forward(self, x):
            return self[2](self[1](self[0](x).view(len(x), -1)))

    module = Own(nn.Conv2d(3, 4, 3), nn.Dropout(0.2), nn.Linear(4 * 14 * 14, 20))
    before, images = copy.deepcopy(module.state_dict()), stripe_array(24)
    run = homelearn.train(images, tmp_path / "a", encoder=module, **QUICK)
    assert same_weights(module.state_dict(), before)
    assert not same_weights(run.weights(), before)
    assert same_weights(
        run.weights(), homelearn.train(images, tmp_path / "b", encoder=module, **QUICK).weights()
    )
    assert homelearn.load(run, network=module).embed(images).shape == (24, 20)
    with pytest.raises(HomelearnError, match="network="):
        homelearn.load(run)


def test_init_goes_on_from_a_finished_run(run, data, tmp_path):
    child = homelearn.train(
        data, tmp_path / "child", init=run, epochs=0, augment="photo", device="cpu"
    )
    assert same_weights(child.weights(initial=True), run.weights())
    assert same_weights(child.checkpoint()["method"], run.checkpoint()["method"])
    with pytest.raises(HomelearnError, match="has encoder = 'small'"):
        homelearn.train(data, tmp_path / "other", init=run, encoder="resnet18")
    unfinished = homelearn.train(data, tmp_path / "unfinished", max_time=0, **QUICK)
    with pytest.raises(HomelearnError, match="finished run"):
        homelearn.train(data, tmp_path / "other", init=unfinished)


def test_pretrained_starts_as_the_published_model_and_keeps_its_statistics(tmp_path):
    published = timm.create_model("test_resnet").eval()
    timm.models._hub.save_for_hf(published, tmp_path / "hub", safe_serialization=True)
    images = stripe_array(8, size=96)
    name = f"local-dir:{tmp_path / 'hub'}"
    run = homelearn.train(
        images,
        tmp_path / "run",
        encoder=name,
        pretrained=True,
        epochs=0,
        augment="photo",
        device="cpu",
    )
    adapted = homelearn.train(
        images,
        tmp_path / "adapted",
        encoder=name,
        method="byol",
        **QUICK | {"pretrained": True, "adapt": "all"},
    ).checkpoint()["method"]
    before = published.state_dict()
    assert not torch.equal(adapted["encoder.backbone.bn1.weight"], before["bn1.weight"])
    for part in ("encoder", "teacher.network.0"):
        assert torch.equal(adapted[f"{part}.backbone.bn1.running_mean"], before["bn1.running_mean"])
    (tmp_path / "hub").rename(tmp_path / "gone")
    mean, std = (np.array(published.pretrained_cfg[key]) for key in ("mean", "std"))
    inputs = torch.from_numpy((images / 255 - mean) / std).permute(0, 3, 1, 2).float()
    expected = published.forward_head(published.forward_features(inputs), pre_logits=True)
    np.testing.assert_allclose(homelearn.load(run).embed(images), expected.detach(), atol=1e-4)


def test_a_collapsed_run_is_called_collapsed_and_a_healthy_one_is_not(run, data, tmp_path):
    with pytest.warns(CollapseWarning, match="collapsed"):
        collapsed = homelearn.train(
            data,
            tmp_path,
            epochs=60,
            batch_size=48,
            weight=0,
            pretrained=False,
            optimiser="adamw",
            augment="photo",
            device="cpu",
        )
    assert "<h1>Collapsed</h1>" in collapsed.report_file.read_text()
    assert "<h1>Collapsed</h1>" not in run.report_file.read_text()
    assert not any("collapse" in row for row in run.metrics())


def test_tensorboard_gets_the_metrics(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = homelearn.train(stripe_array(12), tmp_path, tensorboard=True, **QUICK)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx(
        [row["loss"] for row in run.metrics()]
    )
