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


@pytest.mark.parametrize(
    "options",
    [{}, {"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"scale": 1.0},
     {"attn_mask": torch.eye(7, dtype=torch.bool)}],
)  # fmt: skip
def test_attention_in_bfloat16_gives_what_torchs_does(options):
    inputs = torch.randn(3, 2, 4, 7, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    with fast_token_layers():
        fast = torch.nn.functional.scaled_dot_product_attention(*inputs, **options)
    usual = torch.nn.functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(fast, usual, atol=0.03, rtol=0.02)
