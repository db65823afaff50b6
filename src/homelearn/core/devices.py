"""Moving small tensors to the training device."""

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Without making CUDA wait. Elsewhere, such a copy could outlive its source."""
    return tensor.to(device, non_blocking=device.type == "cuda")
