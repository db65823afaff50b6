import os
import shutil

import pytest
import timm
import torch
from images import write_classes

import homelearn
from homelearn.cli.main import main
from homelearn.runs.folder import Run

CHROMIUMS = ("chromium", "chromium-browser", "google-chrome")

# The tests run in two processes, and bit-for-bit checks need subprocesses to use the same count.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Importing lightly would otherwise ask its makers' server for the latest version.
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes of stripes: 48 images in train/ and 18 in test/. Do not change it."""
    root = tmp_path_factory.mktemp("data")
    write_classes(root / "train", 16, seed=0)
    write_classes(root / "test", 6, seed=1)
    return root


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A short finished run on `data`. Do not change it."""
    out = tmp_path_factory.mktemp("run")
    # In its own precision, each machine would get other weights.
    options = {"device": "cpu", "precision": "float32", "pretrained": False}
    return homelearn.train(data, out, epochs=20, batch_size=24, augment="photo", **options)


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """Options that adapt a tiny transformer, whose random weights are published in a folder."""
    folder, arguments = tmp_path_factory.mktemp("published"), {"img_size": 32, "patch_size": 4}
    arguments |= {"depth": 4, "embed_dim": 16}
    torch.manual_seed(0)
    model = timm.create_model("test_vit", **arguments)
    model.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True, model_args=arguments)
    small = {"cached_views": 3, "adapter_layers": (32, 8), "pixel_encoder": "never"}
    return {"encoder": f"local-dir:{folder}", "pretrained": True, "device": "cpu", **small}


@pytest.fixture
def own(run, tmp_path):
    """A copy of `run`, without its caches."""
    return Run(shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns(".*")))


@pytest.fixture
def lacking():
    """Skips a test that this machine cannot run. In CI, it fails."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture
def browser(lacking):
    """Chromium, or with TEST_BROWSER=firefox, the Firefox that is installed."""
    # The tests that need no browser also run where its driver is not installed.
    from playwright.sync_api import sync_playwright

    is_firefox = os.environ.get("TEST_BROWSER") == "firefox"
    names = ("firefox", "firefox-esr") if is_firefox else CHROMIUMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        lacking(f"{names[0]} is not installed.")
    with sync_playwright() as playwright:
        if is_firefox:
            launched = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives (status, stdout, stderr)."""

    def call(*arguments):
        capsys.readouterr()
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call
