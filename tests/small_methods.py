"""Every method at a size that takes milliseconds, on random views in float64."""

import torch
from torch import nn

from homelearn.core.method import Views
from homelearn.core.ranks import Ranks
from homelearn.methods.catalogue import METHODS
from homelearn.options import Settings
from homelearn.runs.planning import new_method
from homelearn.training.hardware import Hardware
from homelearn.training.trainer import Trainer

BATCH = 13
CASES = [{"method": name} for name in METHODS] + [{"method": "pm", "predictor": "learned"}]


def small_trainer(ranks=None, **chosen):
    entry = METHODS[chosen["method"]]
    sizes = {"head": (12, 6), "predictor_width": 8, "prototypes": 5, "queue_size": 30}
    values = {**entry.defaults, **entry.fixed, **sizes, "batch_size": BATCH, "precision": "float32"}
    settings = Settings(**values | chosen)
    torch.manual_seed(0)
    encoder = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    method = new_method(encoder, 16, settings).double()
    return Trainer(
        method, settings, 4 * BATCH, Hardware(torch.device("cpu"), ranks or Ranks())
    ), settings


def random_views(settings, seed=0, rows=slice(None)):
    generator = torch.Generator().manual_seed(seed)

    def some(count, size):
        shape = (count, BATCH, 3, size, size)
        return list(torch.randn(shape, dtype=torch.float64, generator=generator)[:, rows])

    return Views(some(settings.views, 6), some(settings.small_views, 4))
