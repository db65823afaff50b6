"""The table of methods: how each is built, which options it takes, and its defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from homelearn.core.method import Method
from homelearn.losses import BarlowTwinsLoss, DCLLoss, Loss, NTXentLoss, VICRegLoss, WMSELoss
from homelearn.methods.clustering import DINO, SwAV
from homelearn.methods.loss_only import HOME, LossOnly
from homelearn.methods.moco import MoCo
from homelearn.methods.predictability import PM
from homelearn.methods.siamese import BYOL, NNCLR, SimSiam
from homelearn.options import MethodName, MethodOptions

Builder = Callable[[nn.Module, int, MethodOptions], Method]
"""From an encoder, the width of its output, and the options."""


@dataclass(frozen=True)
class Entry:
    build: Builder
    defaults: Mapping[str, Any]
    """Besides `views` and `head`, a method takes exactly the method options named here."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """What its name settles."""


def _by_loss(make: Callable[[MethodOptions], Loss]) -> Builder:
    return lambda encoder, width, options: LossOnly(encoder, width, options, make(options))


_HOME = {"orders": (2, 3), "weight": (), "moments": "self-all", "unbiased": False, "gamma": 2.0}
_TEACHER = {"teacher_momentum": 0.9, "final_teacher_momentum": 0.99}
_PROTOTYPES = {
    "prototypes": 512,
    "frozen_prototype_epochs": 0,
    "small_views": 2,
    "temperature": 0.1,
}


def _variant(views: int, orders: tuple[int, ...], moments: str) -> Entry:
    return Entry(HOME, _HOME, fixed={"views": views, "orders": orders, "moments": moments})


METHODS: dict[MethodName, Entry] = {
    "home": Entry(HOME, _HOME),
    "home-t3-o2-cross": _variant(3, (2,), "cross"),
    "home-t3-o3-cross": _variant(3, (2, 3), "cross"),
    "home-t2-o3-self-all": _variant(2, (2, 3), "self-all"),
    "home-t2-o3-self-one": _variant(2, (2, 3), "self-one"),
    "barlow-twins": Entry(
        _by_loss(lambda options: BarlowTwinsLoss(options.redundancy, per_feature=True)),
        {"redundancy": 0.04},
    ),
    "vicreg": Entry(
        _by_loss(lambda options: VICRegLoss(*options.vicreg_weights)),
        {"vicreg_weights": (25.0, 25.0, 4.0)},
    ),
    "w-mse": Entry(
        _by_loss(lambda options: WMSELoss(options.slice_size)),
        {"head": (256, 64), "slice_size": 128},
    ),
    "pm": Entry(PM, {"head": (256, 128), "predictability": 0.5, "predictor": "ridge"}),
    "simclr": Entry(
        _by_loss(lambda options: NTXentLoss(options.temperature)),
        {"head": (256, 128), "temperature": 0.2},
    ),
    "dcl": Entry(
        _by_loss(lambda options: DCLLoss(options.temperature)),
        {"head": (256, 128), "temperature": 0.15},
    ),
    "moco": Entry(MoCo, {"head": (256, 128), "temperature": 0.15, "queue_size": 2048, **_TEACHER}),
    "simsiam": Entry(
        SimSiam, {"head": (256, 256), "predictor_width": 128, "fixed_predictor_rate": True}
    ),
    "byol": Entry(BYOL, {"head": (256, 128), "predictor_width": 512, **_TEACHER}),
    "nnclr": Entry(
        NNCLR, {"head": (256, 128), "predictor_width": 512, "temperature": 0.2, "queue_size": 4096}
    ),
    "swav": Entry(SwAV, {"head": (256, 128), **_PROTOTYPES}),
    "dino": Entry(
        DINO,
        {
            "head": (256, 128),
            "teacher_temperature": 0.06,
            **_PROTOTYPES,
            **_TEACHER,
            "final_teacher_momentum": 0.95,
        },
    ),
}
