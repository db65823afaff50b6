"""Every method at a size that takes milliseconds, on random views in float64."""

import torch
from torch import nn

from homelearn.core.method import Views
from homelearn.core.ranks import Ranks
from homelearn.data.survey import Survey
from homelearn.fitting.assembling import new_method
from homelearn.methods.catalogue import METHODS
from homelearn.models.options import EncoderOptions
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_settings
from homelearn.settings.sections import foreign_options
from homelearn.training.hardware import Hardware
from homelearn.training.trainer import Trainer

BATCH = 13
CASES = [{"method": name} for name in METHODS] + [{"method": "pm", "predictor": "learned"}]
CASES += [{"method": "home", "orders": (2, 3, 4), "repeats": True}]
HOME_VARIANTS = [
    {},
    {"moments": "self-one"},
    {"moments": "cross"},
    {"unbiased": True},
    {"orders": (2,)},
    {"orders": range(2, 9)},
    {"orders": "all"},
    {"orders": "all", "unbiased": True},
    {"block_size": 8},
    {"repeats": True},
    {"repeats": True, "unbiased": True},
    {"repeats": True, "orders": (2, 3, 4)},
]
PHOTOS = Survey(
    32,
    3,
    {"uint8": (0, 255)},
    (0.5,) * 3,
    (0.25,) * 3,
    upright=True,
    centred=False,
    images=50_000,
)


def small_trainer(ranks=None, **chosen):
    sizes = {"head": (12, 6), "predictor_width": 8, "prototypes": 5, "queue_size": 30}
    sizes = {k: v for k, v in sizes.items() if k not in foreign_options(chosen["method"])}
    choices = Choices(
        {**sizes, "epochs": 100, "batch_size": BATCH, "precision": "float32"} | chosen
    )
    settings = fit_settings(
        choices,
        PHOTOS,
        EncoderOptions(encoder="small", pretrained=False, adapt="all"),
        fixed_size=False,
    )
    torch.manual_seed(0)
    encoder = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    method = new_method(encoder, 16, settings).double()
    hardware = Hardware(torch.device("cpu"), ranks or Ranks())
    return Trainer(method, settings.loop, settings.optimiser, 4 * BATCH, hardware), settings


def random_views(settings, seed=0, rows=slice(None)):
    generator = torch.Generator().manual_seed(seed)

    def some(count, size):
        shape = (count, BATCH, 3, size, size)
        return list(torch.randn(shape, dtype=torch.float64, generator=generator)[:, rows])

    return Views(
        some(settings.method.views, 6), some(getattr(settings.method, "small_views", 0), 4)
    )
