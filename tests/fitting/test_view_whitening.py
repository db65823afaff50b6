"""The adapter's closed-form part, against its formula and planted truths."""

import numpy as np
import pytest
import torch

from homelearn.fitting import view_whitening
from homelearn.fitting.view_whitening import fit_whitening, usual_length


def mixed_views(views=4, images=300, features=6):
    """Correlated features of very different sizes, which views change unequally."""
    content = torch.randn(images, features) @ torch.randn(features, features)
    changes = torch.randn(views, images, features) @ torch.randn(features, features) / 2
    return (content + changes + 3) * torch.logspace(-1, 1, features)


@pytest.mark.parametrize("ridge", [0.03, 1.0])
@pytest.mark.parametrize("components", [3, 6])
def test_the_matrix_inverts_the_covariance_of_views_on_the_principal_axes(components, ridge):
    views = mixed_views()
    values = views.double().numpy().copy()
    whitening = fit_whitening(views, components, ridge).whitening

    spread = values.std((0, 1), ddof=1)
    spread += 1e-3 * spread.mean()
    standardised = (values - values.mean((0, 1))) / spread
    axes = np.linalg.svd(standardised.reshape(-1, 6), full_matrices=False).Vh[:components].T
    reduced = standardised @ axes
    within = np.mean([np.cov(reduced[:, image].T, ddof=0) for image in range(300)], 0)
    floor = ridge * np.trace(within) / components + 1e-4 * np.mean(reduced**2)
    expected = axes @ np.linalg.inv(within + floor * np.eye(components)) @ axes.T

    # The matrix is fixed only up to a rotation, which its product with its transpose is free of.
    matrix = whitening.matrix.numpy() * spread[:, None]
    np.testing.assert_allclose(matrix @ matrix.T, expected, atol=1e-3 * np.abs(expected).max())
    np.testing.assert_allclose(whitening.centre, values[0].mean(0), rtol=1e-5)
    np.testing.assert_array_equal(views, values)


def test_what_views_change_no_longer_hides_what_they_keep():
    kept = torch.randn(200, 4).expand(5, -1, -1)
    changed = 10 * torch.randn(5, 200, 12)
    views = torch.cat([kept, changed], 2) @ torch.linalg.qr(torch.randn(16, 16)).Q
    whitened = fit_whitening(views[:4], 16, 1e-4).whitening(views)

    def share_of_new_views_that_find_their_image(features):
        nearest = torch.cdist(features[4], features[0]).argmin(1)
        return (nearest == torch.arange(200)).float().mean()

    assert share_of_new_views_that_find_their_image(views) < 0.05
    assert share_of_new_views_that_find_their_image(whitened) > 0.9


def test_views_that_never_differ_are_only_standardised():
    views = mixed_views(views=1).expand(3, -1, -1)
    whitened = fit_whitening(views, 6, 0.03).whitening(views[0])
    ratios = torch.pdist(whitened) / torch.pdist(views[0] / views[0].std(0))
    assert ratios.max() / ratios.min() < 1.05


def test_constant_features_stay_finite():
    fit = fit_whitening(torch.ones(3, 2, 5, dtype=torch.bfloat16), 768, 0.03)
    assert fit.whitening.matrix.shape == (5, 3)
    assert fit.whitening.matrix.isfinite().all()
    assert fit.scale.isfinite().all()


@pytest.mark.parametrize("images", [6, 300])
def test_the_scale_standardises_and_leaves_a_margin_for_few_images(images):
    views = mixed_views(images=images)
    fit = fit_whitening(views, 6, 0.03)
    spreads = (views * fit.scale).std((0, 1))
    lengths = ((views[0] - views[0].mean(0)) * fit.scale).norm(dim=1)
    assert spreads.max() / spreads.min() < 1.05
    assert np.quantile(lengths, 0.975) == pytest.approx(images / (images + 3), rel=1e-4)


def test_many_images_are_fitted_on_an_evenly_spaced_sample(monkeypatch):
    views = mixed_views()
    monkeypatch.setattr(view_whitening, "MOST_ROWS", 500)
    centre = fit_whitening(views, 6, 0.03).whitening.centre
    torch.testing.assert_close(centre, views[0, ::3].mean(0))


def test_one_row_in_forty_exceeds_the_usual_length():
    rows = torch.arange(201.0)[:, None] * torch.tensor([0.6, 0.8])
    assert usual_length(rows) == pytest.approx(195)
    assert usual_length(torch.zeros(5, 2)) > 0
