from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from homelearn.augment.geometry import rotate
from homelearn.augment.options import AugmentOptions
from homelearn.augment.views import ViewSet, augment

NOTHING = AugmentOptions(flip=0, jitter=0, greyscale=0, solarise=0)
EVERYTHING = AugmentOptions(vertical_flip=0.5, quarter_turns=1, rotate=30, blur=0.5, solarise=0.5)


def view_of(images, options=NOTHING, size=None, area=(1, 1), **more):
    """The second of two views, which may be solarised."""
    views = ViewSet(range(2), size or images.shape[2], area, solarises=True)
    return augment(images.clone(), views, options, np.random.default_rng, **more)[1::2]


@pytest.fixture
def images():
    return torch.rand(6, 3, 16, 16)


def test_with_every_step_off_the_image_is_unchanged(images):
    torch.testing.assert_close(view_of(images), images)


@pytest.mark.parametrize(("option", "axis"), [("flip", 3), ("vertical_flip", 2)])
def test_flips(images, option, axis):
    torch.testing.assert_close(view_of(images, replace(NOTHING, **{option: 1})), images.flip(axis))


def test_quarter_turns_are_all_four_turns_and_no_mirror_image(images):
    views = view_of(images[:1].repeat(60, 1, 1, 1), replace(NOTHING, quarter_turns=1))
    turns = [images[0].rot90(k, (1, 2)) for k in range(4)]
    matches = [[torch.allclose(view, turn, atol=1e-5) for turn in turns] for view in views]
    assert np.all(np.sum(matches, axis=1) == 1)
    assert np.any(matches, axis=0).all()


def test_a_free_rotation_by_a_right_angle_is_a_quarter_turn(images):
    turned = rotate(images, torch.full((6,), torch.pi / 2))
    torch.testing.assert_close(turned, images.rot90(1, (2, 3)), atol=1e-5, rtol=0)


def test_shrinking_is_antialiased(images):
    expected = F.interpolate(images, 5, mode="bilinear", antialias=True)
    torch.testing.assert_close(view_of(images, size=5), expected, atol=1e-5, rtol=0)


def test_crops_have_the_asked_area():
    ramp = (torch.arange(64) + 0.5) / 64
    grid = torch.stack(torch.meshgrid(ramp, ramp, indexing="ij")).repeat(200, 1, 1, 1)
    views = view_of(grid, area=(0.2, 0.5))
    areas = (views.amax((2, 3)) - views.amin((2, 3))).prod(1) * (64 / 63) ** 2
    assert 0.19 < areas.min() < 0.22
    assert 0.48 < areas.max() < 0.51


def test_greyscale_is_luma(images):
    luma = (images * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True)
    torch.testing.assert_close(
        view_of(images, replace(NOTHING, greyscale=1)), luma.expand_as(images)
    )


def test_solarising_inverts_the_bright_half(images):
    expected = torch.where(images > 0.5, 1 - images, images)
    torch.testing.assert_close(view_of(images, replace(NOTHING, solarise=1)), expected)


def test_blur_smooths_and_keeps_the_mean(images):
    blurred = view_of(images, replace(NOTHING, blur=1))
    assert blurred.std() < 0.9 * images.std()
    assert blurred.mean() == pytest.approx(images.mean().item(), abs=0.01)


def test_every_sample_gets_its_own_draw(images):
    views = view_of(images[:1].repeat(20, 1, 1, 1), EVERYTHING, area=(0.3, 1))
    assert len(views.flatten(1).unique(dim=0)) == 20


def test_a_view_follows_its_place_in_the_global_batch(images):
    whole = view_of(images, EVERYTHING, area=(0.3, 1))
    part = view_of(images[2:5], EVERYTHING, area=(0.3, 1), batch_size=6, rows=slice(2, 5))
    torch.testing.assert_close(part, whole[2:5])


@pytest.mark.parametrize("jitter", [0, 1])
def test_each_image_is_followed_by_its_own_views(jitter):
    levels = torch.tensor([0.1, 0.4, 0.7])
    options = replace(NOTHING, jitter=jitter, brightness=0.01, solarise=1)
    flat = levels.view(3, 1, 1, 1).repeat(1, 3, 8, 8)
    views = augment(flat, ViewSet(range(3), 8, (0.5, 1), True), options, np.random.default_rng)
    expected = [0.1, 0.1, 0.1, 0.4, 0.4, 0.4, 0.7, 0.3, 0.7]
    assert views.mean((1, 2, 3)).tolist() == pytest.approx(expected, abs=0.01)


def test_bfloat16_views_are_within_a_few_grey_levels(images):
    options = AugmentOptions(blur=0.5, solarise=0.5)
    exact, half = (view_of(each, options, area=(0.3, 1)) for each in (images, images.bfloat16()))
    assert half.dtype == torch.bfloat16
    assert (exact - half).abs().mean() < 0.5 / 255
    assert (exact - half).abs().max() < 4 / 255


def test_many_bands_are_never_mixed_or_clipped():
    bands = torch.zeros(8, 5, 8, 8)
    bands[:, 4] = 3.0
    views = view_of(bands, AugmentOptions(jitter=1, greyscale=1, solarise=0), bounded=False)
    assert (views[:, :4] == 0).all()
    assert views[:, 4].min() > 1
