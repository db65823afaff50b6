"""Self-supervised losses. Each takes two or more (N, D) tensors and returns a scalar."""

from homelearn.losses.base import Loss, Terms
from homelearn.losses.contrastive import DCLLoss, MoCoLoss, NTXentLoss
from homelearn.losses.distillation import DINOLoss, NegativeCosineLoss, SwAVLoss
from homelearn.losses.home import HOMELoss
from homelearn.losses.predictability import PredictabilityLoss
from homelearn.losses.second_order import BarlowTwinsLoss, VICRegLoss, WMSELoss

__all__ = [
    "BarlowTwinsLoss",
    "DCLLoss",
    "DINOLoss",
    "HOMELoss",
    "Loss",
    "MoCoLoss",
    "NTXentLoss",
    "NegativeCosineLoss",
    "PredictabilityLoss",
    "SwAVLoss",
    "Terms",
    "VICRegLoss",
    "WMSELoss",
]
