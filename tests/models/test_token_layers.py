import pytest
import torch

from homelearn.models.token_layers import fast_token_layers


@pytest.mark.parametrize("shape", [(5, 8), (3, 70, 8), (1, 1, 8), (2, 4, 3, 8)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_gives_what_torchs_does(shape, bias):
    layer = torch.nn.Linear(8, 6, bias)
    x = torch.randn(shape)
    with fast_token_layers():
        fast = layer(x)
    torch.testing.assert_close(fast, layer(x))
