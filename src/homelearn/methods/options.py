"""Each method's options and their defaults. An option that several take is declared at the top."""

from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from homelearn.config.option import Amount, Help, Positive, Section, Several, Share, Whole

_varies = partial(Help, fitted_to="the method")

Head = Annotated[tuple[Several, ...], _varies("the projector's widths")]
Temperature = Annotated[Positive, _varies("of the softmax")]
QueueSize = Annotated[Several, _varies("MoCo, NNCLR: embeddings kept")]
PredictorWidth = Annotated[Several, _varies("SimSiam, BYOL, NNCLR: hidden width")]
FinalMomentum = Annotated[Share, _varies("of the teacher's EMA, at the end")]


class MethodOptions(Section):
    """The method (each takes only some; docs/methods.md has its defaults)"""

    views: Annotated[int, Meta(ge=2, le=256), _varies("augmented views of each image")] = 2
    head: Head = (256, 128)


class RedundancyOptions(MethodOptions):
    """Methods that decorrelate features. They gain from a wider projector on a larger backbone."""

    head: Head = (256, 256)


class HOMEOptions(RedundancyOptions):
    orders: Annotated[tuple[Several, ...] | Literal["all"], Help("HOME: orders, or 'all'")] = (2, 3)
    weight: Annotated[
        tuple[Amount, ...], Help("HOME: one weight, or one for each order", "the batch size")
    ] = ()
    moments: Annotated[
        Literal["self-all", "self-one", "cross"], Help("HOME: the views that give the moments")
    ] = "self-all"
    unbiased: Annotated[bool, Help("HOME: leave out each sample's product with itself")] = False
    repeats: Annotated[bool, Help("HOME: also the cumulants with repeated indices")] = False
    gamma: Annotated[Positive, Help("HOME: the damping of --orders all")] = 2.0


class BarlowTwinsOptions(RedundancyOptions):
    redundancy: Annotated[Positive, Help("Barlow Twins: the off-diagonal weight")] = 0.04


class VICRegOptions(RedundancyOptions):
    vicreg_weights: Annotated[
        tuple[Amount, Amount, Amount], Help("VICReg: of invariance, variance and covariance")
    ] = (25.0, 25.0, 4.0)


class WMSEOptions(MethodOptions):
    head: Head = (256, 64)
    slice_size: Annotated[Several, Help("W-MSE: rows that are whitened together")] = 128


class PMOptions(MethodOptions):
    predictability: Annotated[Positive, Help("PM: weight of the prediction error")] = 0.5
    predictor: Annotated[Literal["ridge", "learned"], Help("PM: the adversary")] = "ridge"


class ContrastiveOptions(MethodOptions):
    temperature: Temperature = 0.2


class EMAOptions(MethodOptions):
    teacher_momentum: Annotated[Share, Help("of the teacher's EMA, at the start")] = 0.9
    final_teacher_momentum: FinalMomentum = 0.99


class MoCoOptions(EMAOptions):
    temperature: Temperature = 0.15
    queue_size: QueueSize = 2048


class SiameseOptions(MethodOptions):
    predictor_width: PredictorWidth = 512


class SimSiamOptions(SiameseOptions):
    fixed_predictor_rate: Annotated[bool, Help("SimSiam: the predictor's rate stays")] = True


class BYOLOptions(SiameseOptions, EMAOptions):
    pass


class NNCLROptions(SiameseOptions, ContrastiveOptions):
    queue_size: QueueSize = 4096


class PrototypeOptions(MethodOptions):
    temperature: Temperature = 0.1
    prototypes: Annotated[Several, Help("SwAV, DINO: how many")] = 512
    frozen_prototype_epochs: Annotated[Whole, Help("SwAV, DINO: epochs before they learn")] = 0
    small_views: Annotated[
        int, Meta(ge=0, le=256), Help("SwAV, DINO: extra crops at half the size")
    ] = 2


class DINOOptions(PrototypeOptions, EMAOptions):
    teacher_temperature: Annotated[Positive, Help("DINO: of the teacher's softmax")] = 0.06
    final_teacher_momentum: FinalMomentum = 0.95


class StudentOptions(MethodOptions):
    """Those of a run with --distil-from, which takes none of them."""

    views: int = 1
    head: tuple[int, ...] = ()


DISTIL = "distil"
PAPER_VARIANTS: dict[str, dict[str, Any]] = {
    "home-t3-o2-cross": {"views": 3, "orders": (2,), "moments": "cross"},
    "home-t3-o3-cross": {"views": 3, "orders": (2, 3), "moments": "cross"},
    "home-t2-o3-self-all": {"views": 2, "orders": (2, 3), "moments": "self-all"},
    "home-t2-o3-self-one": {"views": 2, "orders": (2, 3), "moments": "self-one"},
}
"""What each of these names settles."""

DEFAULTS: dict[str, MethodOptions] = {
    "home": HOMEOptions(),
    **{name: HOMEOptions(**fixed) for name, fixed in PAPER_VARIANTS.items()},
    "barlow-twins": BarlowTwinsOptions(),
    "vicreg": VICRegOptions(),
    "w-mse": WMSEOptions(),
    "pm": PMOptions(),
    "simclr": ContrastiveOptions(),
    "moco": MoCoOptions(),
    "simsiam": SimSiamOptions(head=(256, 256), predictor_width=128),
    "byol": BYOLOptions(),
    "swav": PrototypeOptions(),
    "dino": DINOOptions(),
    "nnclr": NNCLROptions(),
    "dcl": ContrastiveOptions(temperature=0.15),
}


def method_defaults(name: str) -> MethodOptions:
    return StudentOptions() if name == DISTIL else DEFAULTS[name]
