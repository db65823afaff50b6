"""The layers made fast for a CPU compute what torch's own do."""

import copy

import pytest
import torch

from homelearn.models.small_maps import speed_up_small_maps


def largest_error(plain, x):
    """Of the result and of each gradient, relative to its length."""
    fast = copy.deepcopy(plain)
    outcomes = []
    speed_up_small_maps(fast)
    assert type(fast) is not type(plain)
    for layer in (fast, plain):
        with torch.autocast("cpu", torch.bfloat16, enabled=layer is fast):
            y = layer(x).float()
        inputs = [tensor for tensor in (x, layer.weight) if tensor.requires_grad]
        outcomes.append([y, *torch.autograd.grad(y.square().sum(), inputs)])
    assert outcomes[0][0].shape == outcomes[1][0].shape
    # Python's max would pass over a NaN.
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(*outcomes, strict=True)]).max()


@pytest.mark.parametrize(
    ("size", "kernel", "stride"), [(16, 3, 2), (7, 3, 1), (1, 1, 1), (4, 1, 2)]
)
def test_convolutions_in_bfloat16(size, kernel, stride):
    plain = torch.nn.Conv2d(5, 6, kernel, stride, kernel // 2, bias=False)
    assert largest_error(plain, torch.randn(70, 5, size, size, requires_grad=True)) < 0.01


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_pooling_gives_the_mean_and_a_gradient_in_the_layout_of_its_input(layout):
    pool = torch.nn.AdaptiveAvgPool2d(1)
    speed_up_small_maps(pool)
    x = torch.randn(3, 5, 4, 2).contiguous(memory_format=layout).requires_grad_()
    pooled = pool(x)
    upstream = torch.randn(3, 5, 1, 1)
    (gradient,) = torch.autograd.grad(pooled, x, upstream)
    torch.testing.assert_close(pooled, x.mean((2, 3), keepdim=True))
    torch.testing.assert_close(gradient, upstream.expand_as(x) / 8)
    # That one is a broadcast, and has no layout. The layer below gives it one.
    (gradient,) = torch.autograd.grad(pool(x.relu()), x, upstream)
    assert gradient.is_contiguous(memory_format=layout)
