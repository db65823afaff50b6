"""The signs of a run's health, against their formulas and planted truths."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import torch

from homelearn.tasks.health import (
    agreement,
    collapse,
    effective_rank,
    is_noise,
    projector_collapse,
    retrieval_accuracy,
    spread,
)


def uncorrelated(count):
    """(64, 64): `count` centred and exactly uncorrelated features, each repeated equally often."""
    columns = torch.tensor(scipy.linalg.hadamard(64)).float()[:, 1 : count + 1]
    return columns.repeat(1, 64 // count)


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_the_effective_rank_is_the_exp_of_the_entropy_of_the_singular_values(shape):
    z = torch.randn(shape) @ torch.randn(shape[1], shape[1]) + 5
    singular = np.linalg.svd(scipy.stats.zscore(z.double().numpy()), compute_uv=False)
    assert effective_rank(z) == pytest.approx(np.exp(scipy.stats.entropy(singular)), rel=1e-3)


@pytest.mark.parametrize("count", [1, 2, 16])
def test_the_effective_rank_counts_uncorrelated_features_whatever_their_scales(count):
    z = uncorrelated(count) * torch.logspace(0, 3, 64)
    assert effective_rank(z) == pytest.approx(count, rel=1e-3)


def test_dead_features_have_no_rank():
    assert effective_rank(torch.ones(10, 4)) == 0


def test_the_spread_is_the_distance_from_the_mean_over_the_length():
    assert spread(torch.tensor([[4.0, 3], [4, -3]])) == pytest.approx(3 / 5)
    assert spread(torch.zeros(3, 2)) == 0


def test_agreement_counts_matched_views_whatever_their_offset_and_scale():
    first = torch.randn(20, 64)
    second = first.clone()
    second[:5] = first[:5].roll(1, 0)
    assert agreement(first + 100, 7 * second - 100) == pytest.approx(15 / 20)


def test_a_view_that_finds_a_copy_of_its_image_counts_as_right():
    images = torch.randn(20, 64) + 100
    images[9] = images[8]
    views = images[:10] + 0.1 * torch.randn(10, 64)
    views[:3] = images[15:18]
    assert retrieval_accuracy(views, images) == pytest.approx(70)


def test_collapse_tells_a_constant_output_from_a_low_rank():
    assert collapse(uncorrelated(8)) is None
    assert collapse(uncorrelated(8) + 500) is None
    assert collapse(uncorrelated(8) + 2000) == "gives nearly the same output for every image"
    assert collapse(uncorrelated(2)) == "has an effective rank of only 2.0"


def test_few_rows_or_features_prove_no_collapse():
    assert collapse(torch.randn(3, 64)) is None
    assert collapse(torch.randn(64, 3)) is None
    assert projector_collapse(torch.randn(3, 64)) is None


def test_noise_hides_a_projectors_two_directions_from_the_rank_alone():
    z = uncorrelated(2) + 0.1 * torch.randn(64, 64)
    assert collapse(z) is None
    assert projector_collapse(z) == "has its variance in only 2.0 directions"
    assert projector_collapse(uncorrelated(8)) is None


@pytest.mark.parametrize("z", [uncorrelated(2), uncorrelated(8) + 2000, torch.ones(64, 8)])
def test_a_projector_collapses_in_an_encoders_ways_too(z):
    assert collapse(z)
    assert projector_collapse(z) == collapse(z)


@pytest.mark.parametrize("axis", [2, 3])
@pytest.mark.parametrize(("lag", "expected"), [(1, True), (2, False), (8, False)])
def test_an_echo_along_either_axis_is_no_noise_unless_it_is_next_door(lag, expected, axis):
    noise = torch.randn(60, 3, 32, 32)
    assert is_noise(noise + 0.5 * noise.roll(lag, axis)) is expected


def test_noise_on_one_fixed_picture_is_noise():
    ramp = torch.linspace(0, 20, 32)
    assert is_noise(ramp + torch.randn(60, 1, 32, 32))


def test_images_too_small_to_tell_are_not_called_noise():
    assert not is_noise(torch.randn(60, 3, 2, 2))
