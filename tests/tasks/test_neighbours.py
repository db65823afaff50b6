import numpy as np
import pytest
import torch
import torch.nn.functional as F
from images import blobs
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from homelearn.tasks import index
from homelearn.tasks.knn import knn_votes
from homelearn.tasks.neighbours import clustering_coefficient, map_points
from homelearn.tasks.unit_rows import UnitRows, distinct_rows, principal_axes

LABELS = np.arange(120) % 4


def test_the_nearest_others_are_scikit_learns_also_in_parts_and_among_equal_rows(monkeypatch):
    monkeypatch.setattr(index, "_SIMILARITIES_AT_ONCE", 1000)
    units = F.normalize(torch.from_numpy(blobs(LABELS)))
    distances, indices = NearestNeighbors(metric="cosine").fit(units.numpy()).kneighbors()
    found = index.nearest_others(units, 5)
    assert np.array_equal(found.indices, indices)
    np.testing.assert_allclose(1 - found.similarities, distances, atol=1e-5)
    equal = index.nearest_others(units[[0] * 6], 3).indices
    assert not (equal == torch.arange(6)[:, None]).any()


def test_the_votes_are_scikit_learns_with_exponential_weights():
    bank, queries = blobs(LABELS, spread=3), blobs(LABELS, spread=3, seed=1)
    model = KNeighborsClassifier(15, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.1))
    votes = knn_votes(
        torch.from_numpy(bank), torch.from_numpy(LABELS), torch.from_numpy(queries), 4
    )
    np.testing.assert_allclose(
        votes.softmax(1), model.fit(bank, LABELS).predict_proba(queries), atol=1e-4
    )


def test_the_clustering_coefficient_of_cliques_and_of_a_ring():
    cliques = torch.from_numpy(blobs(np.arange(44) % 4, spread=0.1))
    # One of each neighbour's ten is the image itself.
    assert clustering_coefficient(cliques) == pytest.approx(0.9)
    angles = torch.arange(100) * torch.pi / 50
    assert clustering_coefficient(torch.stack([angles.sin(), angles.cos()], 1)) == pytest.approx(
        0.6
    )


@pytest.mark.parametrize("count", [20, 120])
def test_the_map_fills_the_unit_square_and_keeps_neighbours(count):
    units = UnitRows(blobs(LABELS[:count], spread=0.3))[:]
    points = np.array(map_points(units))
    assert (points.min(0).tolist(), points.max(0).tolist()) == ([0, 0], [1, 1])
    assert trustworthiness(units.numpy(), points, n_neighbors=4) > 0.9


@pytest.mark.parametrize("count", [10, 120])
def test_the_principal_axes_are_scikit_learns(count):
    rows = blobs(LABELS[:count])
    cosines = PCA(3).fit(rows).components_ @ principal_axes(torch.from_numpy(rows), 3).numpy()
    np.testing.assert_allclose(np.abs(cosines), np.eye(3), atol=1e-3)


def test_unit_rows_are_centred_on_the_sphere_and_a_subset_keeps_the_centre():
    rows = blobs(LABELS) + 2
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    centred = units - units.mean(0)
    expected = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    subset = UnitRows(rows).subset(np.arange(50, 90)).subset(np.array([3, 1]))
    np.testing.assert_allclose(subset[:], expected[[53, 51]], atol=1e-5)
    assert distinct_rows(np.array([[0.0, 1], [2, 1], [-0.0, 1]])).tolist() == [0, 1]
