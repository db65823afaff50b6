"""What can be tested of accelerators without one."""

import numpy as np
import pytest
import torch
from images import QUICK, same_weights, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.core import devices
from homelearn.fitting.assembling import assemble
from homelearn.methods.catalogue import METHODS
from homelearn.models.backbones import SmallBackbone
from homelearn.models.encoder import Encoder, memory_format
from homelearn.training import trainer
from homelearn.training.hardware import Hardware

IMAGES, CUDA = stripe_array(48), torch.device("cuda", 0)


def test_a_card_that_this_torch_cannot_run_on_is_passed_over(monkeypatch, caplog):
    def fail(device):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_try_kernel", fail)
    assert devices.choose_device().type != "cuda"
    assert "no kernel image" in caplog.text
    with pytest.raises(HomelearnError, match="cannot run on cuda:0"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(
    ("generation", "precision"), [(6, "float32"), (7, "float16"), (9, "bfloat16")]
)
def test_a_card_gets_the_precision_that_it_has(generation, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (generation, 5))
    assert Hardware(CUDA).precision("auto") == precision


def test_float16_lowers_a_scale_that_overflows_skips_no_step_and_continues(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(trainer, "FIRST_LOSS_SCALE", 2.0**24)
    options = QUICK | {"epochs": 1, "optimiser": "sgd", "precision": "float16"}
    whole = homelearn.train(IMAGES, tmp_path / "whole", **options)
    assert 1 < whole.checkpoint()["loss_scale"] < 2**24
    assert "Skipped step" not in caplog.text
    homelearn.train(IMAGES, tmp_path / "stopped", max_time=0, **options)
    assert same_weights(
        homelearn.train(IMAGES, tmp_path / "stopped", **options).weights(), whole.weights()
    )
    exact = homelearn.train(IMAGES, tmp_path / "exact", **options | {"precision": "float32"})
    assert whole.metrics()[1]["loss"] == pytest.approx(exact.metrics()[1]["loss"], rel=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_no_tensor_of_a_step_stays_on_the_host(method, tmp_path, monkeypatch):
    """The meta device, like any other, refuses to be mixed with the CPU."""
    run = homelearn.train(IMAGES[:12], tmp_path, method=method, max_time=0, **QUICK)
    off = torch.autocast("cpu", enabled=False).__class__
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: off("cpu", enabled=False))
    monkeypatch.setattr(trainer, "seeded_torch", lambda *_, **__: torch.enable_grad())
    assembly = assemble(run, Hardware(torch.device("meta")))
    output = assembly.trainer.gradients(assembly.views(assembly.trainer.step))
    assembly.trainer.method.after_step(output, assembly.trainer.step)
    assert output.loss.is_meta


def test_batches_go_to_a_card_from_pinned_memory(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: calls.append("pinned") or self)
    monkeypatch.setattr(
        torch.Tensor, "to", lambda self, _, non_blocking=False: calls.append(non_blocking)
    )
    devices.send(torch.zeros(1), CUDA)
    assert calls == ["pinned", True]


def test_mps_gets_no_channels_last():
    formats = [memory_format(SmallBackbone(), torch.device(name)) for name in ("cuda", "mps")]
    assert formats == [torch.channels_last, torch.contiguous_format]


def test_the_batch_is_fitted_to_the_memory_unless_it_was_chosen(tmp_path, monkeypatch):
    monkeypatch.setattr(Hardware, "memory", lambda _: 2**25)
    images, options = (
        stripe_array(128, size=32),
        {"pretrained": False, "max_time": 0, "precision": "float32"},
    )
    assert homelearn.train(images, tmp_path / "a", **options).settings.loop.batch_size < 64
    with pytest.raises(HomelearnError, match="Lower --batch-size"):
        homelearn.train(images, tmp_path / "b", batch_size=128, **options)


@pytest.mark.parametrize(
    "option", [{"views": 10**5}, {"head": (10**6, 10**6)}, {"method": "moco", "queue_size": 10**12}]
)
def test_options_past_any_machines_memory_are_refused(option, tmp_path):
    with pytest.raises(HomelearnError, match=r"--views|--head"):
        homelearn.train(IMAGES, tmp_path, **QUICK | option)


def test_out_of_memory_halves_an_embedding_batch_and_says_what_to_lower(run, tmp_path, monkeypatch):
    expected, forward = homelearn.load(run).embed(IMAGES), Encoder.forward

    def cramped(self, images):
        if len(images) > 7:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, images)

    monkeypatch.setattr(Encoder, "forward", cramped)
    np.testing.assert_allclose(homelearn.load(run).embed(IMAGES), expected, atol=1e-4)
    with pytest.raises(HomelearnError, match="--batch-size 6 or a lower --image-size"):
        homelearn.train(IMAGES, tmp_path, **QUICK)


def test_a_compiled_encoder_is_one_graph_that_never_touches_the_host(tmp_path, monkeypatch):
    """CUDA graphs can replay neither a copy from the host nor the pinning of its memory."""
    kinds = set()

    def note(graph, _):
        values = [node.meta.get("example_value") for node in graph.graph.nodes]
        kinds.update(value.device.type for value in values if isinstance(value, torch.Tensor))
        return graph

    options = QUICK | {"recipe": "fast-cifar10", "epochs": 0}
    encoder = homelearn.train(IMAGES[:12], tmp_path, **options).encoder(for_training=True)
    monkeypatch.setattr(devices, "send", None)
    compiled = torch.compile(encoder.to("meta").train(), backend=note, fullgraph=True)
    compiled(torch.empty(4, 3, 32, 32, device="meta"))
    assert kinds == {"meta"}
