"""The maths of finding defects, on made-up patches and scores."""

import numpy as np
import pytest
import torch
from parts import plates
from sklearn.metrics import average_precision_score, roc_auc_score

from homelearn.tasks.defects import predictors
from homelearn.tasks.defects.fitting import GoodViews, fit_surprise
from homelearn.tasks.defects.scores import auroc, auroc_interval, pixel_scores
from homelearn.tasks.defects.surprise import scores_of
from homelearn.tasks.defects.threshold import are_suspect, conformal_threshold, images_needed
from homelearn.tasks.defects.turning import do_parts_stay, do_parts_turn, moved

GRID = (8, 8)
WORDS = torch.randn(5, 24, generator=torch.Generator().manual_seed(0))


def product(left, right):
    """Patches of a background, with a word on the left and one on the right."""
    words = torch.zeros(GRID, dtype=torch.long)
    words[2:6, :2] = left
    words[2:6, 6:] = right
    return WORDS[words.flatten()] + 0.1 * torch.randn(64, 24)


def fitted(patches):
    count = len(patches)
    views = GoodViews(GRID, patches, torch.arange(count), torch.ones(count, dtype=torch.bool))
    return fit_surprise(views, with_layout=True)


def test_only_the_layout_sees_good_parts_that_do_not_belong_together():
    surprise = fitted([product(*pair) for pair in [(1, 2), (3, 4)] * 10])
    good, mixed = scores_of(surprise(torch.stack([product(1, 2), product(1, 4)])))
    assert mixed[0] < 1.5 * good[0]
    assert mixed[1] > 3 * good[1]


def test_a_defect_in_one_good_image_does_not_excuse_its_like():
    stained = [product(1, 2) for _ in range(2)]
    for patches in stained:
        patches[26:30] = 2 + 0.1 * torch.randn(4, 24)
    surprise = fitted([stained[0], *(product(1, 2) for _ in range(30))])
    good, bad = surprise(torch.stack([product(1, 2), stained[1]]))[:, 0]
    assert bad.max() > 3 * good.max()
    assert 26 <= bad.argmax() < 30


def test_a_full_memory_keeps_the_rare_patches(monkeypatch):
    monkeypatch.setattr(predictors, "MOST_PATCHES", 40)
    patches = 0.01 * torch.randn(8, 500, 24)
    patches[:, 7] = 3 * torch.randn(8, 24)
    memory = predictors.fit_neighbours(patches, torch.arange(8) % 4, torch.Generator())
    assert memory.shelves.shape == (4, 10, 24)
    assert (memory.shelves.norm(dim=2) > 1).sum() == 8


@pytest.mark.parametrize(
    ("count", "asked", "promised"),
    [
        (40, 0.05, 2 / 41),
        (19, 0.05, 0.05),
        (5, 0.05, 1 / 6),
        (120, 0.01, 1 / 121),
        (99, 0.29, 0.29),
    ],
)
def test_the_threshold_gives_the_false_alarms_that_it_promises(count, asked, promised):
    draws = np.random.default_rng(0).random((3000, count))
    thresholds = [conformal_threshold(scores, asked) for scores in draws]
    assert thresholds[0].false_alarms == pytest.approx(promised)
    assert 1 - np.mean([each.score for each in thresholds]) == pytest.approx(promised, rel=0.06)
    assert (count >= images_needed(asked)) == (promised <= asked)


def test_suspects_lie_past_the_fence_and_need_enough_images():
    scores = np.array([*np.linspace(1, 1.2, 12), 2])
    assert np.flatnonzero(are_suspect(scores, scores)).tolist() == [12]
    assert not are_suspect(scores[-5:], scores[-5:]).any()


def test_scores_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    good, defective = rng.integers(8, size=30), rng.integers(3, 10, size=20)
    expected = roc_auc_score([0] * 30 + [1] * 20, [*good, *defective])
    assert auroc(good, defective) == pytest.approx(100 * expected, abs=0.01)
    masks = rng.random((3, 20, 30)) < 0.1
    maps = (masks + rng.normal(size=masks.shape)).astype(np.float32)
    expected = [f(masks.ravel(), maps.ravel()) for f in (average_precision_score, roc_auc_score)]
    found = pixel_scores(zip(maps, masks, strict=True), maps.min(), maps.max())
    assert found == pytest.approx(100 * np.array(expected), abs=0.1)
    assert pixel_scores([(maps[0], masks[0] & False)], 0, 1) is None


@pytest.mark.parametrize(("gap", "truth"), [(0, 50), (1.5, 85.56), (3, 98.31)])
def test_the_interval_of_the_auroc_holds(gap, truth):
    rng = np.random.default_rng(0)
    values = [auroc(rng.normal(size=20), gap + rng.normal(size=40)) for _ in range(500)]
    low, high = np.transpose([auroc_interval(value, 20, 40) for value in values])
    assert np.mean((low <= truth) & (truth <= high)) > 0.93
    assert np.mean(high - low) < 32


def test_parts_that_turn_are_told_from_those_that_stay_and_from_textures():
    staying = torch.tensor(np.array(plates(12)))[:, None].float()
    turning = moved(staying, 6.3 * torch.rand(12))
    textures = torch.rand(12, 1, 32, 32)
    assert [*map(do_parts_turn, (staying, turning, textures))] == [False, True, False]
    assert [*map(do_parts_stay, (staying, textures))] == [True, False]


@pytest.mark.parametrize("pixels", [0.5, 1, 4])
def test_a_square_part_that_only_shifts_does_not_turn(pixels):
    images = torch.tensor(np.pad(plates(16), ((0, 0), (8, 8), (8, 8)), "edge"))[:, None].float()
    shifted = moved(images, torch.zeros(16), pixels * (2 * torch.rand(16, 2) - 1))
    assert not do_parts_turn(torch.nn.functional.adaptive_avg_pool2d(shifted, 32))
