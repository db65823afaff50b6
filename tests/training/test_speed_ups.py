"""What is done for speed leaves the result as it should be."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from images import same_weights, stripe_array
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import homelearn
from homelearn import HomelearnError
from homelearn.fitting.assembling import assemble
from homelearn.models.whitening import fit_first_layer
from homelearn.training import batches, loop
from homelearn.training.hardware import Hardware

SHORT = {"pretrained": False, "epochs": 2, "batch_size": 12, "augment": "photo", "device": "cpu"}
STEM = "conv_stem.conv.weight"


def without_times(run):
    return [{**row, "seconds": 0} for row in run.metrics()]


def test_unchecked_steps_and_reading_from_disk_change_nothing(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "ROWS_A_RUN", 2)
    plain = homelearn.train(data, tmp_path / "plain", **SHORT)
    monkeypatch.setitem(loop.STEPS_BETWEEN_CHECKS, "cpu", 3)
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    other = homelearn.train(data, tmp_path / "other", **SHORT)
    assert same_weights(other.weights(), plain.weights())
    assert without_times(other) == without_times(plain)
    assert [row["step"] for row in plain.metrics()] == [1, 4, 8]
    assert "knn_top1" in plain.metrics()[-1]


class CountingReads(TorchDispatchMode):
    """Counts the operations for which the host would wait on a GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = ("_local_scalar_dense", "is_nonzero", "item", "nonzero", "masked_select")
        self.count += operation.overloadpacket.__name__ in waits
        return operation(*args, **(kwargs or {}))


def test_several_steps_read_one_number_from_the_device(data, tmp_path):
    run = homelearn.train(data, tmp_path, max_time=0, **SHORT)
    assembly = assemble(run, Hardware(torch.device("cpu")))
    with CountingReads() as reads:
        assembly.trainer.advance_many(assembly.views, 4)
    assert reads.count == 1


def test_a_compiled_run_stores_an_ordinary_encoder(data, tmp_path):
    options = SHORT | {"precision": "float32", "optimiser": "sgd", "epochs": 1}
    plain = homelearn.train(data, tmp_path / "plain", **options)
    with torch.compiler.set_stance(force_backend="aot_eager"):
        compiled = homelearn.train(data, tmp_path / "compiled", compile=True, **options)
    torch.testing.assert_close(compiled.weights(), plain.weights(), atol=1e-3, rtol=1e-3)


def test_a_compiler_that_fails_is_named_and_loses_nothing(data, tmp_path):
    def missing(*_):
        raise OSError("No working C++ compiler found")

    torch.compiler.reset()
    failing = torch.compiler.set_stance(force_backend=missing)
    with failing, pytest.raises(HomelearnError, match="Leave out --compile"):
        homelearn.train(data, tmp_path, compile=True, **SHORT)
    assert homelearn.train(data, tmp_path, **SHORT).is_finished


def whitened(images, filters):
    convolution = nn.Conv2d(images.shape[1], filters, 3, bias=False)
    fit_first_layer(nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.Linear(1, 1)), [images])
    return F.conv2d(images, convolution.weight.detach(), stride=3).movedim(1, -1).flatten(0, 2)


def test_the_first_layer_gives_uncorrelated_components_and_their_negatives():
    smooth = F.avg_pool2d(torch.randn(50, 3, 13, 13), 2, stride=1)
    first, second = whitened(smooth, 32).chunk(2, dim=1)
    torch.testing.assert_close(first.T @ first / len(first), torch.eye(16), atol=1e-4, rtol=0)
    torch.testing.assert_close(second, -first)


@pytest.mark.parametrize("copies", [1, 3])
def test_grey_images_fill_every_filter_and_none_magnifies_rounding(copies):
    grey = torch.randn(50, 1, 12, 12).repeat(1, copies, 1, 1)
    outputs = whitened(grey + 1e-3 * torch.randn_like(grey), 32)
    torch.testing.assert_close(outputs.square().mean(0), torch.ones(32), atol=1e-3, rtol=0)
    assert torch.linalg.matrix_rank(outputs, rtol=1e-3) == 9


def test_blank_images_leave_finite_filters():
    assert not whitened(torch.zeros(4, 3, 6, 6), 8).any()


def test_the_whitened_layer_stays_fixed_in_a_run_and_in_its_successor(run, tmp_path):
    assert run.settings.encoder.whiten
    child = homelearn.train(stripe_array(24, seed=5), tmp_path, init=run, **SHORT)
    for name, before in run.weights(initial=True).items():
        assert torch.equal(child.weights()[name], before) == name.startswith("conv_stem")


def test_whitening_is_the_default_only_where_it_was_seen_to_help(data, tmp_path):
    bands = np.random.default_rng(0).random((12, 16, 16, 5), np.float32)
    for name, images, more in [("bands", bands, {}), ("texture", data, {"augment": "texture"})]:
        run = homelearn.train(images, tmp_path / name, **SHORT | more | {"epochs": 1})
        assert not torch.equal(run.weights()[STEM], run.weights(initial=True)[STEM])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "test_vit"}, "begins with a convolution and batch norm"),
        ({"encoder": "resnet18", "pretrained": True}, "would overwrite"),
        ({"encoder": nn.Flatten()}, "would overwrite"),
    ],
)
def test_whitening_is_refused_where_it_cannot_work(options, message, data, tmp_path):
    with pytest.raises(HomelearnError, match=message):
        homelearn.train(data, tmp_path, whiten=True, **SHORT | options)
