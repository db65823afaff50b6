"""About how much memory a run needs: to fit its batch, and to refuse what cannot fit at all."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn

from homelearn.errors import HomelearnError
from homelearn.fitting.assembling import new_method
from homelearn.methods.options import MethodOptions, PrototypeOptions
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
    memory = hardware.memory()
    batch_size = settings.loop.batch_size
    weights = _added_weights(settings, encoder)
    if not settings.loop.epochs and BYTES_A_WEIGHT * weights < memory:
        return batch_size
    if not settings.encoder.adapter_learns_alone:
        weights += sum(weight.numel() for weight in encoder.parameters())
    weight_bytes = BYTES_A_WEIGHT * weights
    image_bytes = _bytes_a_view(settings, encoder) * _views_an_image(settings.method)

    def needed(batch_size: int) -> float:
        return weight_bytes + image_bytes * batch_size / hardware.ranks.count

    least = max(16, 2 * hardware.ranks.count)
    while may_shrink and needed(batch_size) > USABLE_SHARE * memory and batch_size >= 2 * least:
        batch_size //= 2
    if needed(batch_size) > memory:
        if weight_bytes > memory:
            causes = "--head, or the other widths"
        else:
            causes = "--batch-size, --views or --image-size"
        raise HomelearnError(
            f"These settings need about {needed(batch_size) / 2**30:,.0f} GiB, and "
            f"{hardware.device} has {memory / 2**30:.0f}. Lower {causes}."
        )
    return batch_size


def _mlp_widths(settings: Settings) -> tuple[int, ...]:
    return settings.adapter.adapter_layers if settings.adapter else ()


def _added_weights(settings: Settings, encoder: Encoder) -> int:
    """How many the method's heads and any adapter's MLP have."""
    with torch.device("meta"):
        heads = new_method(nn.Identity(), settings.trained_width(encoder.spec.width), settings)
    of_heads = sum(weight.numel() for weight in heads.state_dict().values())
    of_mlp = sum(inputs * outputs for inputs, outputs in pairwise((2048, *_mlp_widths(settings))))
    return of_heads + of_mlp


def _bytes_a_view(settings: Settings, encoder: Encoder) -> int:
    of_layers = 12 * (sum(settings.method.head) + sum(_mlp_widths(settings)))
    if settings.encoder.adapter_learns_alone:
        return of_layers
    of_encoder = _kept_bytes(encoder, settings.augment.crop_size)
    if settings.loop.precision != "float32":
        of_encoder //= 2
    return of_layers + of_encoder


def _views_an_image(method: MethodOptions) -> float:
    """A small view counts as a quarter."""
    if isinstance(method, PrototypeOptions):
        return method.views + method.small_views / 4
    return method.views


def _kept_bytes(encoder: Encoder, size: int) -> int:
    """What one view leaves in memory for the backward pass, in float32."""
    probe = copy.deepcopy(encoder).eval().requires_grad_(True)
    kept = dict[int, int]()
    weights = {weight.data_ptr() for weight in probe.parameters()}
    side = size if encoder.spec.backbone.fixed_size else min(size, 128)

    def note(saved: Tensor) -> Tensor:
        if saved.data_ptr() not in weights:
            kept[saved.data_ptr()] = saved.nbytes
        return saved

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        probe(torch.zeros(1, encoder.preprocessing.channels, side, side))
    return int(sum(kept.values()) * (size / side) ** 2)
