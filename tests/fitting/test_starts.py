import timm
import torch
from small_methods import PHOTOS

from homelearn.fitting.starts import new_start
from homelearn.settings.choices import Choices
from homelearn.training.hardware import Hardware


def test_only_the_published_backbone_and_the_adapters_get_weights(tiny_vit, monkeypatch):
    create_model = timm.create_model
    sizes = []

    def recording(*arguments, **options):
        network = create_model(*arguments, **options)
        if not network.pos_embed.is_meta:
            sizes.append(network.patch_embed.img_size[0])
        return network

    monkeypatch.setattr(timm, "create_model", recording)
    choices = Choices(tiny_vit | {"image_size": 18})
    start = new_start(None, choices, PHOTOS, Hardware(torch.device("cpu")))
    assert sizes == [20, 20]
    assert start.spec.preprocessing.size == 20
