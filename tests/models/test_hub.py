"""The default backbone's weights: from the hub, or else a quick and clear alternative."""

from types import SimpleNamespace

import huggingface_hub as hub
import numpy as np
import pytest
from images import stripe_array

import homelearn
from homelearn.models.hub import HubUnreachable, default_weights
from homelearn.models.options import DEFAULT_BACKBONE


def refuse(*_, **__):
    raise ConnectionError("The network is down")


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: None)
    for name in ("get_hf_file_metadata", "hf_hub_download"):
        monkeypatch.setattr(hub, name, refuse)


def test_without_the_hub_a_run_trains_from_scratch_and_keeps_to_that(
    offline, tmp_path, monkeypatch, caplog
):
    run = homelearn.train(stripe_array(12), tmp_path, epochs=3, max_time=0)
    assert "cannot be had" in caplog.text
    monkeypatch.undo()
    assert homelearn.train(stripe_array(12), run, epochs=3).settings.encoder.encoder == "small"
    assert "learns from scratch instead" in run.report_file.read_text()


def test_weights_that_were_asked_for_are_never_replaced(offline, tmp_path):
    with pytest.raises(homelearn.HomelearnError, match="local-dir:FOLDER"):
        homelearn.train(stripe_array(12), tmp_path, pretrained=True)


def test_a_stopped_download_says_how_to_go_on(offline, cli, data, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: None)
    status, _, err = cli("train", data, "--out", tmp_path)
    assert (status, "Run this again" in err) == (1, True)


def test_too_many_bands_train_from_scratch(tmp_path, caplog):
    images = np.random.default_rng(0).random((6, 24, 24, 20), np.float32)
    assert not homelearn.train(images, tmp_path, epochs=1).settings.encoder.pretrained
    assert "20 bands are too many" in caplog.text


def test_the_default_adapts_dinov2_and_opens_without_the_hub(data, tmp_path, request, lacking):
    try:
        default_weights()
    except HubUnreachable:
        lacking("The hub cannot be reached.")
    brief = {"device": "cpu", "pixel_encoder": "never", "cached_views": 3}
    run = homelearn.train(stripe_array(12)[..., 0], tmp_path, **brief)
    options = run.settings.encoder
    assert (options.encoder, options.adapt, options.image_size) == (
        DEFAULT_BACKBONE,
        "adapter",
        140,
    )
    assert run.manifest().published.preprocessing.size == 224
    request.getfixturevalue("offline")
    assert homelearn.evaluate(run, data, baselines=False).knn_top1 > 90


@pytest.fixture
def answers(offline, monkeypatch):
    """The errors that the hub gives in turn, each a status and headers; and the pauses taken."""
    errors, pauses = [], []

    def answer(*_, **__):
        if errors:
            status, headers = errors.pop(0)
            (error := OSError()).response = SimpleNamespace(status_code=status, headers=headers)
            raise error

    monkeypatch.setattr(hub, "get_hf_file_metadata", answer)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: "weights")
    monkeypatch.setattr("homelearn.models.hub.time", SimpleNamespace(sleep=pauses.append))
    return errors, pauses


def test_a_busy_hub_is_asked_again_when_it_says(answers):
    errors, pauses = answers
    errors += [(429, {"Retry-After": "7"}), (503, {}), (429, {"RateLimit": '"api";r=0;t=31'})]
    assert (default_weights(), pauses) == ("weights", [7, 2, 31])


@pytest.mark.parametrize("status", [403, 500])
def test_a_hub_that_answers_with_errors_stops_the_run(status, answers, tmp_path):
    answers[0].extend([(status, {})] * 9)
    with pytest.raises(homelearn.HomelearnError, match=f"answers {status}.*--no-pretrained"):
        homelearn.train(stripe_array(12), tmp_path)
    assert not (tmp_path / "run.json").exists()
