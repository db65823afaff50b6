import warnings

import numpy as np
import pytest
import torch
from parts import plates
from small_methods import HOME_VARIANTS

import homelearn
from homelearn.fitting.assembling import assemble
from homelearn.losses import HOMELoss
from homelearn.methods.catalogue import METHODS
from homelearn.training.hardware import Hardware

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("options", HOME_VARIANTS, ids=str)
def test_the_loss_never_waits_for_the_host(options):
    views = [torch.randn(256, 128, device="cuda", requires_grad=True) for _ in range(3)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", torch.bfloat16):
            HOMELoss(**options)(*views).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(view.grad.isfinite().all() for view in views)


def test_the_loss_equals_the_cpus():
    a, b = torch.randn(2, 512, 1024)
    torch.testing.assert_close(
        HOMELoss()(a.cuda(), b.cuda()).cpu(), HOMELoss()(a, b), rtol=1e-4, atol=0
    )


@pytest.mark.filterwarnings("ignore::homelearn.CollapseWarning")
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_stops_and_continues(method, data, tmp_path):
    options = {
        "method": method,
        "epochs": 2,
        "batch_size": 16,
        "device": "cuda",
        "pretrained": False,
    }
    homelearn.train(data, tmp_path, max_time=0, **options)
    run = homelearn.train(data, tmp_path, **options)
    on_gpu, on_cpu = (homelearn.load(run, device=device).embed(data) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0.02, atol=0.02)


def test_several_steps_wait_for_the_device_once(data, tmp_path):
    run = homelearn.train(
        data, tmp_path, epochs=9, batch_size=16, device="cuda", max_time=0, pretrained=False
    )
    batches = assemble(run, Hardware(torch.device("cuda", 0)))
    trainer = batches.trainer
    trainer.advance_many(batches.views, 2)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            trainer.advance_many(batches.views, 8)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1


def test_a_compiled_run_learns(data, tmp_path):
    run = homelearn.train(
        data, tmp_path, epochs=20, batch_size=24, device="cuda", compile=True, pretrained=False
    )
    losses = [row["loss"] for row in run.metrics()]
    assert np.mean(losses[-5:]) < np.mean(losses[:5])


@pytest.mark.parametrize("adapt", ["adapter", "last"])
def test_a_pretrained_backbone_adapts(adapt, tiny_vit, data, tmp_path):
    options = tiny_vit | {"device": "cuda", "adapt": adapt, "pixel_encoder": "always"}
    run = homelearn.train(data, tmp_path, budget=0.05, **options)
    on_gpu, on_cpu = (homelearn.load(run, device=device).embed(data) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


def test_a_detector_scores_as_on_the_cpu(tiny_vit, tmp_path):
    new = [*plates(3, 1), *plates(3, 2, scratched=True)]
    options = {"encoder": tiny_vit["encoder"], "device": "cuda"}
    found = homelearn.detect(plates(20), new, save=tmp_path, **options)
    on_cpu = homelearn.load(tmp_path, device="cpu").detect(new)
    np.testing.assert_allclose(found.scores, on_cpu.scores, rtol=0.02)


def test_a_saved_classifier_answers_as_on_the_cpu(run, data, tmp_path):
    homelearn.predict(run, data / "test", labelled=data / "train", save=tmp_path, device="cuda")
    on_gpu, on_cpu = (
        homelearn.load(tmp_path, device=device).predict(data / "test") for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu.probabilities, on_cpu.probabilities, atol=0.02)
