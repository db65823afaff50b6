"""The adapter, against its formula in NumPy and against planted lengths."""

import numpy as np
import pytest
import torch

from homelearn.models.adapter import Adapter, AdapterSpec


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def by_formula(weights, parts, usual_length):
    whitened = [
        (part - weights[f"whitenings.{index}.centre"]) @ weights[f"whitenings.{index}.matrix"]
        for index, part in enumerate(parts)
    ]
    embedding = np.hstack([unit(part) for part in whitened]) / np.sqrt(len(parts))
    if "mlp.0.weight" in weights:
        learned = embedding @ weights["mlp.0.weight"].T - weights["mlp.1.running_mean"]
        learned /= np.sqrt(weights["mlp.1.running_var"] + 1e-5)
        embedding = np.hstack([embedding, unit(learned)])
    standardised = (parts[0] - weights["whitenings.0.centre"]) * weights["scale"]
    excesses = [
        np.ones(len(embedding)),
        np.linalg.norm(whitened[0], axis=1) / usual_length,
        np.linalg.norm(standardised, axis=1),
    ]
    assert set(np.argmax(excesses, 0)) == {0, 1, 2}
    return embedding @ weights["rotation"] / np.max(excesses, 0)[:, None]


@pytest.mark.parametrize("layers", [(), (5,)])
@pytest.mark.parametrize("widths", [((6, 4),), ((6, 4), (3, 2))])
def test_an_embedding_follows_the_formula(widths, layers):
    adapter = Adapter(AdapterSpec(widths, layers, usual_length=4.0)).eval().requires_grad_(False)
    for whitening in adapter.whitenings:
        whitening.centre.normal_(0, 0.3)
        whitening.matrix.normal_()
    adapter.scale.uniform_(0.3, 0.5)
    if layers:
        adapter.mlp[1].running_mean.normal_()
        adapter.mlp[1].running_var.uniform_(0.5, 2)
    parts = [torch.randn(300, inputs) for inputs, _ in widths]

    weights = {name: value.double().numpy() for name, value in adapter.state_dict().items()}
    expected = by_formula(weights, [part.numpy() for part in parts], 4.0)
    assert expected.shape == (300, adapter.spec.width)
    np.testing.assert_allclose(adapter(parts), expected, atol=1e-5)


def test_only_unusually_long_features_shorten_an_embedding_and_no_cosine_changes():
    adapter = Adapter(AdapterSpec(((3, 2),), (), usual_length=2.0))
    # The whitening drops the third feature, so only the scale can notice it.
    adapter.whitenings[0].matrix.copy_(torch.eye(3, 2))
    adapter.scale.copy_(torch.tensor([0, 0, 0.1]))
    features = torch.tensor([[0.1, 0, 0], [2, 0, 9], [8, 0, 0], [1, 0, 50], [0, 1, 0]])
    embeddings = adapter([features]).numpy()
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), [1, 1, 1 / 4, 1 / 5, 1], 1e-5)
    np.testing.assert_allclose(unit(embeddings) @ embeddings[0], [1, 1, 1, 1, 0], atol=1e-5)


def test_the_rotation_spreads_a_few_strong_directions_over_all_features():
    adapter = Adapter(AdapterSpec(((64, 64),), (), usual_length=1.0))
    whitened = torch.randn(500, 64)
    whitened[:, 16:] *= 1e-3
    spreads = adapter.combine(whitened).std(0)
    assert spreads.max() / spreads.min() < 4
