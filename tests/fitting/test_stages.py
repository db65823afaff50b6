from dataclasses import replace

import pytest
from images import QUICK, stripe_array
from small_methods import PHOTOS

import homelearn
from homelearn.fitting.stages import fit_closed_form, share_views, stages_for, take_steps, train_mlp
from homelearn.models.options import AdapterOptions, EncoderOptions
from homelearn.settings.choices import Choices
from homelearn.settings.defaults import fit_settings

CLOSED_FORM = [share_views, fit_closed_form]


@pytest.mark.parametrize(
    ("adapt", "epochs", "adapter", "expected"),
    [
        ("all", 3, None, [take_steps]),
        ("none", 0, None, [take_steps]),
        ("adapter", 3, AdapterOptions(), [*CLOSED_FORM, take_steps]),
        ("adapter", 0, AdapterOptions(), CLOSED_FORM),
        ("last", 3, AdapterOptions(), [take_steps, *CLOSED_FORM, train_mlp]),
        ("all", 0, AdapterOptions(), [take_steps, *CLOSED_FORM, train_mlp]),
    ],
)
def test_the_stages_of_each_kind_of_run(adapt, epochs, adapter, expected):
    settings = fit_settings(Choices({"epochs": epochs}), PHOTOS, EncoderOptions(adapt=adapt), True)
    assert stages_for(replace(settings, adapter=adapter)) == expected


def test_no_stage_follows_one_that_stopped(tmp_path, monkeypatch):
    endings = iter(["finished", "out of time", "finished"])
    stages = [lambda fit: next(endings)] * 3
    monkeypatch.setattr("homelearn.fitting.lifecycle.stages_for", lambda settings: stages)
    assert not homelearn.train(stripe_array(12), tmp_path, **QUICK).is_finished
    assert list(endings) == ["finished"]
