from types import SimpleNamespace

import numpy as np
import pytest
import torch
from images import QUICK, same_weights, stripe_array
from small_methods import PHOTOS

import homelearn
from homelearn import HomelearnError
from homelearn.config.option import seconds
from homelearn.data.sources.opening import open_source
from homelearn.data.survey import survey
from homelearn.fitting.assembling import new_method
from homelearn.methods.catalogue import METHODS
from homelearn.models.backbones import choose_backbone
from homelearn.models.options import EncoderOptions
from homelearn.settings.choices import Choices, read_config
from homelearn.settings.defaults import fit_encoder, fit_schedule, fit_settings
from homelearn.settings.pretrained import wants_pretrained
from homelearn.training.hardware import Hardware


def fitted(device="cpu", images=50_000, **given):
    choices = Choices({"precision": "bfloat16", **given})
    settings = fit_settings(choices, PHOTOS, fit_encoder(choices, PHOTOS, device, False), False)
    return fit_schedule(choices, settings, images, 8_000_000, Hardware(torch.device(device)))


def values(**given):
    return SimpleNamespace(**fitted(**given).to_dict())


def timm_backbone(name, channels, size):
    options = EncoderOptions(encoder=name, pretrained=False, image_size=size)
    return choose_backbone(options).fitted(channels, options, size)


def test_the_paper_recipe_is_the_papers_setting():
    settings = values(recipe="paper-cifar10")
    assert (settings.encoder, settings.head, settings.weight) == ("resnet18", (1024,) * 3, (1.0,))
    assert (settings.epochs, settings.batch_size, settings.warmup * 800) == (800, 512, 10)
    assert (settings.optimiser, settings.learning_rate, settings.final_learning_rate) == (
        "sgd",
        0.5,
        0.002,
    )
    moco = values(recipe="paper-cifar10", method="moco")
    assert (moco.head, moco.queue_size, moco.learning_rate, moco.warmup) == (
        (512, 128),
        8192,
        0.24,
        0,
    )
    assert values(recipe="paper-cifar10", method="home-t3-o3-cross").views == 3


@pytest.mark.parametrize("recipe", ["", "quick", "fast-cifar10", "paper-cifar10"])
def test_every_recipe_builds_every_method(recipe):
    for method in METHODS:
        settings = fitted(recipe=recipe, method=method)
        with torch.device("meta"):
            built = new_method(torch.nn.Identity(), 8, settings)
        assert (
            built.projector(torch.empty(2, 8, device="meta")).shape[1] == settings.method.head[-1]
        )


def test_flags_override_the_file_which_overrides_the_recipe(tmp_path):
    (tmp_path / "c.toml").write_text(
        'recipe = "paper-cifar10"\nencoder = "small"\nepochs = 5\nseed = 3\n'
    )
    run = homelearn.train(stripe_array(4), tmp_path / "run", config=tmp_path / "c.toml", epochs=0)
    settings = SimpleNamespace(**run.settings.to_dict())
    assert (settings.epochs, settings.seed, settings.encoder, settings.optimiser) == (
        0,
        3,
        "small",
        "sgd",
    )


def test_the_run_fits_the_data_and_the_hardware():
    assert values(images=500_000).epochs < values(images=50_000).epochs < values(images=3000).epochs
    assert (values().encoder, values(device="cuda").encoder) == ("small", "resnet18")
    assert values(augment="texture").vertical_flip > values().vertical_flip == 0
    assert values(augment="texture", vertical_flip=0).vertical_flip == 0
    assert values(augment="texture", min_crop=1).max_crop == 1


def test_images_without_an_up_are_told_from_those_with_one():
    noise = np.random.default_rng(0).normal(128, 20, (512, 32, 32))
    lit_from_above = noise + np.linspace(40, -40, 32)[:, None]
    with_sky = noise.copy()
    with_sky[:, :8] = 128 + (with_sky[:, :8] - 128) / 2
    for images, upright in ((noise, False), (lit_from_above, False), (with_sky, True)):
        assert survey(open_source(images.astype(np.uint8)), range(512)).upright == upright


def test_an_object_off_centre_has_no_up_and_is_no_photograph():
    rng = np.random.default_rng(0)
    (y, x) = np.mgrid[:64, :64]
    discs = np.hypot(y - rng.normal(32, 3, (300, 1, 1)), x - 31.5) < rng.uniform(
        12, 20, (300, 1, 1)
    )
    images = (200 - 120 * discs)[..., None] + rng.normal(0, 12, (300, 64, 64, 3))
    surveyed = survey(open_source(images.clip(0, 255).astype(np.uint8)), range(300))
    assert (surveyed.upright, surveyed.centred) == (False, True)


@pytest.mark.parametrize(("angles", "turns"), [([0, 90], 0), (range(0, 180, 9), 1)])
def test_scratches_that_run_across_or_down_are_not_turned_into_each_other(angles, turns, tmp_path):
    rng = np.random.default_rng(0)
    (y, x) = np.mgrid[-16:16, -16:16] + 0.5
    angle = np.radians(np.resize(angles, 200))[:, None, None]
    distance = y * np.cos(angle) + x * np.sin(angle) + rng.uniform(-10, 10, angle.shape)
    images = rng.normal(90, 10, distance.shape) + 60 * np.exp(-(distance**2) / 2)
    run = homelearn.train(images.astype(np.uint8), tmp_path, pretrained=False, epochs=0)
    assert (run.settings.augment.vertical_flip, run.settings.augment.quarter_turns) == (0.5, turns)


@pytest.mark.parametrize("trait", ["brightness", "colour"])
def test_the_defaults_keep_what_tells_classes_apart(trait, tmp_path):
    labels = np.arange(400) % 4
    rng = np.random.default_rng(0)
    tint = np.outer(labels, [30, 30, 30] if trait == "brightness" else [20, 0, -10])
    images = (90 + tint[:, None, None] + rng.normal(0, 20, (400, 16, 16, 1))).clip(0, 255)
    data = images.astype(np.uint8), labels
    run = homelearn.train(data, tmp_path, pretrained=False, epochs=30)
    assert homelearn.evaluate(run, data, baselines=False).linear_top1 > 90


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"epochs": 3}, None),
        ({"encoder": "resnet18"}, False),
        ({"recipe": "quick"}, False),
        ({"whiten": True}, False),
        ({"encoder": "resnet18", "adapt": "all"}, True),
        ({"pretrained": False, "adapt": "all"}, False),
        ({"blocks": 12}, True),
    ],
)
def test_which_options_imply_a_pretrained_backbone(given, expected):
    assert wants_pretrained(Choices(given)) is expected


def test_bfloat16_is_not_chosen_on_a_cpu_without_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert Hardware(torch.device("cpu")).precision("auto") == "float32"


def test_the_stem_follows_the_image_size():
    small, large = (timm_backbone("resnet18", 3, size).build() for size in (32, 224))
    assert (small.conv1.kernel_size, small.conv1.stride) == ((3, 3), (1, 1))
    assert small.forward_features(torch.zeros(2, 3, 32, 32)).shape == (2, 512, 4, 4)
    assert large.conv1.kernel_size == (7, 7)
    assert timm_backbone("test_vit", 3, 32).build().patch_embed.grid_size == (
        8,
        8,
    )


@pytest.mark.parametrize(
    "name", ["test_convnext", "test_efficientnet", "resnet10t", "swin_tiny_patch4_window7_224"]
)
def test_other_families_take_small_images_at_full_detail(name):
    backbone = timm_backbone(name, 5, 32)
    network = backbone.build()
    assert backbone.enlarge == 4
    assert (
        backbone.features(network, torch.zeros(2, 5, 32, 32)).shape[1] == network.head_hidden_size
    )


def test_a_runs_config_takes_overrides_and_what_followed_follows_anew(tmp_path):
    images = stripe_array(12, size=32)
    config = homelearn.train(images, tmp_path / "first", weight=(3, 1), **QUICK).config_file
    other = {"image_size": 16, "method": "simclr", "optimiser": "sgd"}
    reused = homelearn.train(images, tmp_path / "reused", config=config, device="cpu", **other)
    fresh = homelearn.train(images, tmp_path / "fresh", **QUICK, **other)
    assert reused.settings == fresh.settings
    assert same_weights(reused.weights(), fresh.weights())
    assert "precision" not in read_config(config)


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "c.toml").write_bytes(
        b"\xef\xbb\xbfbatch-size = 8\r\n[weight]\r\n2 = 3\r\n4 = 1\r\n"
    )
    assert read_config(tmp_path / "c.toml") == {"batch_size": 8, "weight": (3, 1), "orders": (2, 4)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"epoch = 3", "Did you mean epochs"),
        (b"epochs = 2.5", "--epochs cannot be 2.5"),
        (b"epochs = true", "--epochs cannot be True"),
        (b"learning_rate = nan", "--learning-rate cannot be nan"),
        (b"method = byol", "line 1"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_config_names_the_cause(content, message, tmp_path):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(HomelearnError, match=message):
        read_config(tmp_path / "c.toml")


def test_durations():
    assert [seconds(text) for text in ("90s", "10m", "2h", "1h30m", "1.5m", "7")] == [
        90,
        600,
        7200,
        5400,
        90,
        7,
    ]
