"""What every moment and loss asks of its input: a checked shape, float32 or better, unit scale."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

EPSILON = 1e-8


def check_views(views: Sequence[Tensor], at_least: int = 1) -> None:
    check_shapes(views, at_least)
    if len(views[0]) < 2:
        raise ValueError(f"A batch needs at least 2 samples, got {len(views[0])}.")


def check_shapes(views: Sequence[Tensor], at_least: int = 1) -> None:
    if len(views) < at_least:
        raise ValueError(f"Expected at least {at_least} views, got {len(views)}.")
    for view in views:
        if not isinstance(view, Tensor):
            raise TypeError(f"Expected each view as a tensor, got {type(view).__name__}.")
        if view.ndim != 2 or view.shape[1] == 0:
            raise ValueError(f"Expected shape (samples, features), got {tuple(view.shape)}.")
        if view.shape != views[0].shape:
            raise ValueError(
                f"Views must have one shape, got {tuple(views[0].shape)} and {tuple(view.shape)}."
            )


def check_order(order: Any, features: int | None = None) -> int:
    if not hasattr(order, "__index__") or order < 2:
        raise ValueError(f"An order must be an integer of 2 or more, got {order!r}.")
    if features is not None and order > features:
        raise ValueError(f"Order {order} needs at least {order} features, got {features}.")
    return operator.index(order)


def check_repeated_order(order: Any, unbiased: bool, features: int | None = None) -> int:
    """With repeated indices, two features have cumulants of every order."""
    checked = check_order(order)
    if checked > 4:
        raise ValueError(f"With repeats, the orders are 2, 3 and 4, got {order}.")
    if checked == 4 and unbiased:
        raise ValueError("With repeats, order 4 has no unbiased form.")
    check_order(2, features)
    return checked


def full_precision(tensor: Tensor) -> torch.autocast:
    """A context without autocast: in bfloat16 the energies keep only two digits."""
    return torch.autocast(tensor.device.type, enabled=False)


def even_blocks(z: Tensor, least_size: int) -> tuple[Tensor, ...]:
    """As `tensor_split`, whose backward pass would fill a whole N×D tensor for each block."""
    blocks = max(1, len(z) // least_size)
    size, longer_blocks = divmod(len(z), blocks)
    sizes = [size + 1] * longer_blocks + [size] * (blocks - longer_blocks)
    return torch.split(z, sizes)


def widen(z: Tensor) -> Tensor:
    return z if z.dtype == torch.float64 else z.float()


def standardise(z: Tensor, epsilon: float = EPSILON) -> Tensor:
    """Give each column mean 0 and variance 1, dividing by N. A constant column becomes 0."""
    z = widen(z)
    # Without the shift, the rounding error of a constant column's mean is blown up into a signal.
    shifted = z - z[0].detach()
    return torch.batch_norm(
        shifted,
        weight=None,
        bias=None,
        running_mean=None,
        running_var=None,
        training=True,
        momentum=0.0,
        eps=epsilon,
        cudnn_enabled=False,
    )
