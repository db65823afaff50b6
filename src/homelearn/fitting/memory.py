"""About how much memory a run needs: to fit its batch, and to refuse what cannot fit at all."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn

from homelearn.errors import HomelearnError
from homelearn.fitting.assembling import new_method
from homelearn.methods.options import PrototypeOptions
from homelearn.models.encoder import Encoder
from homelearn.settings.sections import Settings
from homelearn.training.hardware import Hardware

# A weight has a gradient and two numbers of the optimiser's beside it, all of 4 bytes.
BYTES_A_WEIGHT = 16
# The estimate leaves out the allocator's waste and the work space of convolutions.
USABLE_SHARE = 0.6


def largest_batch(
    settings: Settings, encoder: Encoder, hardware: Hardware, may_shrink: bool
) -> int:
    """That of `settings`, halved as often as it has to be, if it `may_shrink`."""
    method = settings.method
    memory = hardware.memory()
    loop = settings.loop
    with torch.device("meta"):
        heads = new_method(nn.Identity(), settings.trained_width(encoder.spec.width), settings)
    layers = settings.adapter.adapter_layers if settings.adapter else ()
    weights = sum(each.numel() for each in heads.state_dict().values())
    weights += sum(a * b for a, b in pairwise((2048, *layers)))
    if not loop.epochs and BYTES_A_WEIGHT * weights < memory:
        return loop.batch_size
    a_view = 12 * (sum(method.head) + sum(layers))
    if not settings.encoder.adapter_learns_alone:
        weights += sum(each.numel() for each in encoder.parameters())
        a_view += _kept_bytes(encoder, settings.augment.crop_size) // (
            1 + (loop.precision != "float32")
        )
    views = method.views + (method.small_views / 4 if isinstance(method, PrototypeOptions) else 0)

    def needed(batch_size: int) -> float:
        return BYTES_A_WEIGHT * weights + a_view * views * batch_size / hardware.ranks.count

    batch_size = loop.batch_size
    least = max(16, 2 * hardware.ranks.count)
    while may_shrink and needed(batch_size) > USABLE_SHARE * memory and batch_size >= 2 * least:
        batch_size //= 2
    if needed(batch_size) > memory:
        causes = (
            "--head, or the other widths"
            if BYTES_A_WEIGHT * weights > memory
            else "--batch-size, --views or --image-size"
        )
        raise HomelearnError(
            f"These settings need about {needed(batch_size) / 2**30:,.0f} GiB, and "
            f"{hardware.device} has {memory / 2**30:.0f}. Lower {causes}."
        )
    return batch_size


def _kept_bytes(encoder: Encoder, size: int) -> int:
    """What one view leaves in memory for the backward pass, in float32."""
    probe = copy.deepcopy(encoder).eval().requires_grad_(True)
    kept = dict[int, int]()
    weights = {each.data_ptr() for each in probe.parameters()}
    side = size if encoder.spec.backbone.fixed_size else min(size, 128)

    def note(saved: Tensor) -> Tensor:
        if saved.data_ptr() not in weights:
            kept[saved.data_ptr()] = saved.nbytes
        return saved

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        probe(torch.zeros(1, encoder.preprocessing.channels, side, side))
    return int(sum(kept.values()) * (size / side) ** 2)
