import numpy as np
import pytest
import torch
from images import photographs

from homelearn.tasks import alignment

GREY = torch.from_numpy(photographs(6, size=32).mean(3, dtype="f") / 255)


def test_outlines_ignore_flips_turns_and_exposure_and_tell_pictures_apart():
    outlines = alignment.outlines(GREY)
    for changed in (GREY.flip(1), GREY.rot90(1, (1, 2)), 0.5 * GREY + 0.1):
        torch.testing.assert_close(alignment.outlines(changed), outlines, atol=2e-3, rtol=0)
    assert torch.pdist(outlines).min() > 0.5


@pytest.mark.parametrize(
    "planted", [[[0.83, 0, 0.07], [0, 0.87, -0.1]], [[0, -0.92, 0.03], [0.78, 0, 0.15]]]
)
def test_a_planted_crop_and_turn_is_recovered(planted):
    planted = torch.tensor(planted).expand(6, 2, 3)
    crops = alignment.warped(GREY[:, None], planted)[:, 0]
    _, rough = alignment.rough_alignments(GREY, crops[:, None])
    torch.testing.assert_close(rough[:, 0], planted, atol=0.15, rtol=0)
    torch.testing.assert_close(
        alignment.refined(GREY, crops, rough[:, 0]), planted, atol=0.01, rtol=0
    )


def test_the_difference_is_one_less_the_correlation_and_detail_tells_shared_shapes_apart():
    expected = 1 - np.corrcoef(GREY[0].flatten(), GREY[1].flatten())[0, 1]
    assert float(alignment.difference(GREY[:1, None], GREY[1:2, None])) == pytest.approx(
        expected, abs=1e-5
    )
    slope = torch.linspace(0, 2, 32)
    first, second = GREY[:3] + slope, GREY[3:] + slope
    assert alignment.difference(first[:, None], second[:, None]).max() < 0.1
    assert alignment.detail_difference(first, second).min() > 0.6
    assert alignment.detail_difference(first, 0.5 * first).max() < 0.01
