"""Every option, declared once. The command line, TOML files and Python all build these objects.

This module does not import torch, so that `homelearn --help` answers at once.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

MethodName = Literal[
    "home",
    "home-t3-o2-cross",
    "home-t3-o3-cross",
    "home-t2-o3-self-all",
    "home-t2-o3-self-one",
    "barlow-twins",
    "vicreg",
    "w-mse",
    "pm",
    "simclr",
    "moco",
    "simsiam",
    "byol",
    "swav",
    "dino",
    "nnclr",
    "dcl",
]
Precision = Literal["auto", "float32", "bfloat16"]

_FINITE = 1e30
Share = Annotated[float, Meta(ge=0, le=1)]
Area = Annotated[float, Meta(gt=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=_FINITE)]
Positive = Annotated[float, Meta(gt=0, le=_FINITE)]
Whole = Annotated[int, Meta(ge=0)]
Several = Annotated[int, Meta(ge=2)]
Side = Annotated[int, Meta(ge=8, le=4096)]

# The default of an option that is fitted to the data, the hardware or the method.
FITTED = "fitted"


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The run"""

    method: Annotated[MethodName, "the self-supervised method"] = "home"
    encoder: Annotated[str, "'small', or the name of any timm model", FITTED] = "small"
    pretrained: Annotated[bool, "start from the timm model's published weights"] = False
    whiten: Annotated[bool, "compute the first layer from the images, and fix it", FITTED] = False
    init: Annotated[str, "start from the weights of this finished run"] = ""
    epochs: Annotated[Whole, "passes over the images", FITTED] = 100
    batch_size: Annotated[Several, "images a step, over all processes", FITTED] = 256
    image_size: Annotated[Side, "pixels a side at which the encoder sees an image", FITTED] = 32
    seed: Annotated[Whole, "decides the weights, the order of images and their views"] = 0
    precision: Annotated[Precision, "of the network; losses always use float32"] = "auto"
    recipe: Annotated[
        Literal["", "quick", "fast-cifar10", "paper-cifar10"], "a named set of options"
    ] = ""


@dataclass(frozen=True, kw_only=True)
class AugmentOptions:
    """Augmentation (the preset gives the defaults; a probability of 0 turns a step off)"""

    augment: Annotated[
        Literal["photo", "texture"], "the preset; 'texture' is for images with no up", FITTED
    ] = "photo"
    crop_size: Annotated[Side, "pixels a side of a training view", FITTED] = 32
    min_crop: Annotated[Area, "least share of the area in a view; 1 turns crops off", FITTED] = 0.3
    max_crop: Annotated[Area, "greatest share of the area in a view", FITTED] = 1.0
    flip: Annotated[Share, "probability of a left-right flip"] = 0.5
    vertical_flip: Annotated[Share, "probability of an upside-down flip", FITTED] = 0.0
    quarter_turns: Annotated[Share, "probability of 0 to 3 quarter turns", FITTED] = 0.0
    rotate: Annotated[float, Meta(ge=0, le=180), "greatest free rotation, in degrees", FITTED] = 0.0
    jitter: Annotated[Share, "probability of the four changes below"] = 0.8
    brightness: Annotated[Share, "greatest relative change of brightness", FITTED] = 0.4
    contrast: Annotated[Share, "greatest relative change of contrast", FITTED] = 0.4
    saturation: Annotated[Share, "greatest relative change of saturation", FITTED] = 0.2
    hue: Annotated[Share, "greatest change of hue, in turns", FITTED] = 0.1
    greyscale: Annotated[Share, "probability of dropping colour", FITTED] = 0.1
    blur: Annotated[Share, "probability of a Gaussian blur", FITTED] = 0.0
    solarise: Annotated[Share, "probability of solarising every second view", FITTED] = 0.0
    normalise_each: Annotated[
        bool, "give each image mean 0 and variance 1, when embedding too", FITTED
    ] = False


@dataclass(frozen=True, kw_only=True)
class OptimiserOptions:
    """The optimiser"""

    optimiser: Annotated[Literal["muon", "adamw", "sgd", "lars"], "the update rule", FITTED] = (
        "muon"
    )
    learning_rate: Annotated[Positive, "the rate after the warm-up", FITTED] = 0.03
    final_learning_rate: Annotated[Amount, "the rate at which the cosine ends"] = 0.0
    encoder_rate: Annotated[Amount, "the encoder's share of the rate", FITTED] = 1.0
    weight_decay: Annotated[Amount, "of weights; biases and norms have none", FITTED] = 0.05
    frozen_statistics: Annotated[
        bool, "keep the encoder's batch-norm statistics as they are", FITTED
    ] = False
    decay_everything: Annotated[bool, "decay biases and norms too"] = False
    warmup: Annotated[Share, "share of the run in which the rate rises from 0"] = 0.05


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """The method (each takes only some; docs/methods.md has its defaults)"""

    views: Annotated[Several, "augmented views of each image", FITTED] = 2
    head: Annotated[
        tuple[Several, ...], Meta(min_length=1), "widths of the projector's layers", FITTED
    ] = (512, 256)
    orders: Annotated[tuple[Several, ...] | Literal["all"], "HOME: orders, or 'all'"] = (2, 3)
    weight: Annotated[tuple[Amount, ...], "HOME: one weight, or one for each order", FITTED] = ()
    moments: Annotated[
        Literal["self-all", "self-one", "cross"], "HOME: the views that moments are taken from"
    ] = "self-all"
    unbiased: Annotated[bool, "HOME: leave out each sample's product with itself"] = False
    gamma: Annotated[Positive, "HOME: the damping of --orders all"] = 2.0
    redundancy: Annotated[Positive, "Barlow Twins: λ, the off-diagonal weight", FITTED] = 0.005
    vicreg_weights: Annotated[
        tuple[Amount, Amount, Amount], "VICReg: of invariance, variance and covariance", FITTED
    ] = (25.0, 25.0, 1.0)
    slice_size: Annotated[Several, "W-MSE: rows that are whitened together", FITTED] = 128
    predictability: Annotated[Positive, "PM: weight of the prediction error", FITTED] = 1.0
    predictor: Annotated[Literal["ridge", "learned"], "PM: the adversary"] = "ridge"
    temperature: Annotated[Positive, "of the softmax", FITTED] = 0.2
    teacher_temperature: Annotated[Positive, "DINO: of the teacher's softmax", FITTED] = 0.04
    teacher_momentum: Annotated[Share, "of the teacher's average, at the start", FITTED] = 0.99
    final_teacher_momentum: Annotated[Share, "the same, at the end", FITTED] = 0.99
    queue_size: Annotated[Several, "MoCo, NNCLR: embeddings kept", FITTED] = 4096
    predictor_width: Annotated[Several, "SimSiam, BYOL, NNCLR: hidden width", FITTED] = 512
    fixed_predictor_rate: Annotated[bool, "SimSiam: the predictor's rate stays", FITTED] = True
    prototypes: Annotated[Several, "SwAV, DINO: how many", FITTED] = 512
    frozen_prototype_epochs: Annotated[Whole, "SwAV, DINO: epochs before they learn"] = 0
    small_views: Annotated[Whole, "SwAV, DINO: extra crops at half the size", FITTED] = 0


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions, AugmentOptions, OptimiserOptions, MethodOptions):
    """All that decides a run's result."""


@dataclass(frozen=True, kw_only=True)
class SittingOptions:
    """This sitting (a run may continue with other values)"""

    device: Annotated[str, "auto, cpu, cuda, cuda:1 or mps"] = "auto"
    max_time: Annotated[
        str | Amount, "stop with a checkpoint after 90s, 10m or 2h; run again to continue"
    ] = ""
    checkpoint_every: Annotated[str | Amount, "time between checkpoints"] = "2m"
    compile: Annotated[
        bool, "torch.compile the encoder, with CUDA graphs on a GPU; it repays only long runs"
    ] = False
    tensorboard: Annotated[bool, "also log to RUN/tensorboard"] = False


OPTION_GROUPS = (RunOptions, SittingOptions, AugmentOptions, OptimiserOptions, MethodOptions)
