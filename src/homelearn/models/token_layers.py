"""A transformer's linear layers and attention, sent the ways that are fastest on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.core.rerouting import Rerouting

# Plain attention holds a score for each pair of tokens.
_MOST_TOKENS = 2048


def fast_token_layers() -> Rerouting:
    """A context in which the result differs only by rounding."""
    return Rerouting({F.linear: _linear, F.scaled_dot_product_attention: _attention})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return linear(input, weight, bias) if input.ndim > 2 else F.linear(input, weight, bias)


def _attention(query: Tensor, key: Tensor, value: Tensor, *more: Any, **options: Any) -> Tensor:
    """In bfloat16, two plain products are faster than torch's fused kernel for the CPU."""
    is_plain = not any(isinstance(each, Tensor) or each for each in (*more, *options.values()))
    if is_plain and query.is_cpu and query.dtype == torch.bfloat16 and key.size(-2) <= _MOST_TOKENS:
        scores: Tensor = (query * query.size(-1) ** -0.5) @ key.mT
        return scores.softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, *more, **options)
