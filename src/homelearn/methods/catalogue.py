"""How each method is built. `options.DEFAULTS` has the same names, without importing torch."""

from collections.abc import Callable
from typing import Any

from torch import nn

from homelearn.core.method import Method
from homelearn.losses import BarlowTwinsLoss, DCLLoss, Loss, NTXentLoss, VICRegLoss, WMSELoss
from homelearn.methods.clustering import DINO, SwAV
from homelearn.methods.loss_only import HOME, LossOnly
from homelearn.methods.moco import MoCo
from homelearn.methods.options import PAPER_VARIANTS
from homelearn.methods.predictability import PM
from homelearn.methods.siamese import BYOL, NNCLR, SimSiam

Builder = Callable[[nn.Module, int, Any], Method]
"""From an encoder, the width of its output, and the method's section of options."""


def _by_loss(make: Callable[[Any], Loss]) -> Builder:
    return lambda encoder, width, options: LossOnly(encoder, width, options, make(options))


METHODS: dict[str, Builder] = {
    **dict.fromkeys(["home", *PAPER_VARIANTS], HOME),
    "barlow-twins": _by_loss(lambda options: BarlowTwinsLoss(options.redundancy, per_feature=True)),
    "vicreg": _by_loss(lambda options: VICRegLoss(*options.vicreg_weights)),
    "w-mse": _by_loss(lambda options: WMSELoss(options.slice_size)),
    "pm": PM,
    "simclr": _by_loss(lambda options: NTXentLoss(options.temperature)),
    "dcl": _by_loss(lambda options: DCLLoss(options.temperature)),
    "moco": MoCo,
    "simsiam": SimSiam,
    "byol": BYOL,
    "nnclr": NNCLR,
    "swav": SwAV,
    "dino": DINO,
}
