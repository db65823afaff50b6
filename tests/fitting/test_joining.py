import pytest
import torch
import torch.nn.functional as F

from homelearn.fitting.joining import should_join, should_try
from homelearn.tasks.neighbours import clustering_coefficient


def circle(count):
    angles = torch.arange(count) * 2 * torch.pi / count
    return torch.stack([angles.cos(), angles.sin()], 1)


class Pixels:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def resized(self, rows, size):
        return self.rows[rows]


def test_the_coefficient_of_a_ring_of_cliques_and_of_noise():
    # Watts and Strogatz: 3(k - 2) / 4(k - 1) of the k(k - 1) pairs, here counted among k².
    assert clustering_coefficient(circle(100)) == pytest.approx(3 * 8 / 36 * 0.9)
    assert clustering_coefficient(torch.eye(20).repeat(11, 1)) == pytest.approx(0.9)
    assert clustering_coefficient(torch.randn(1000, 200)) < 0.05


def test_pixels_join_only_where_they_lie_on_a_much_simpler_surface():
    smooth = circle(400)
    rough = torch.randn(400, 8)
    noise = torch.randn(400, 200)
    assert should_try(rough, Pixels(smooth))[0]
    assert should_try(noise, Pixels(noise))[0]
    assert not should_try(rough, Pixels(F.pad(rough, (0, 1))))[0]
    assert not should_try(rough[:100], Pixels(smooth[:100]))[0]
    assert [should_join(rough, small)[0] for small in (smooth, rough, noise)] == [
        True,
        False,
        False,
    ]
