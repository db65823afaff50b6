import numpy as np
import pytest
import torch
from images import QUICK, photographs, stripe_array

import homelearn
from homelearn.reports.findings import Findings
from homelearn.reports.verdict import judge
from homelearn.tasks.health import is_noise

RISING = [{"view_agreement": share} for share in (0.1, 0.9, 0.9)]
NOTHING_SHOWN = {
    "views": [],
    "images": {},
    "neighbours": [],
    "duplicates": [],
    "clusters": [],
    "outliers": [],
    "duplicate_count": 0,
    "map": [],
    "audit": None,
}


def verdict(linear=None, retrieval=(90, 60), pixels=50, knn=95, is_pretrained=True, noise=False):
    columns = {
        "Trained": {"kNN": knn, "Linear probe": linear},
        "As published" if is_pretrained else "Before training": {"kNN": 60, "Linear probe": 90},
        "Raw pixels": {"kNN": 50, "Linear probe": pixels},
    }
    scores = {"held_out": 80, "columns": columns, "intervals": None, "by_class": None}
    stored = NOTHING_SHOWN | {
        "step": 9,
        "adapted": True,
        "collapse": None,
        "sampled": 400,
        "is_noise": noise,
        "retrieval": [{"accuracy": accuracy, "views": 128} for accuracy in retrieval],
        "scores": scores if linear else None,
    }
    return judge(Findings.from_dict(stored), RISING, 9, is_pretrained)


@pytest.mark.parametrize("is_pretrained", [True, False])
@pytest.mark.parametrize(("linear", "tone"), [(70, "bad"), (89, "unsure")])
def test_a_labelled_score_that_fell_is_said_first_whatever_else_rose(linear, tone, is_pretrained):
    result = verdict(linear, is_pretrained=is_pretrained)
    baseline = "the backbone as published" if is_pretrained else "before training"
    assert result.tone == tone
    assert result.reasons[0].startswith(f"Worse than {baseline}: Linear probe, {linear}")


def test_success_needs_a_clear_gain_over_what_was_there_for_nothing():
    assert verdict(90).tone == verdict().tone == verdict(is_pretrained=False).tone == "good"
    assert verdict(retrieval=(92, 90)).tone == verdict(90, knn=61).tone == "unsure"
    assert verdict(90, pixels=99).headline == "Raw pixels do better"
    assert verdict(noise=True).headline == "These images look like noise"


def test_only_noise_is_taken_for_noise():
    rng = np.random.default_rng(0)
    noise = rng.normal(120, 20, (60, 32, 32, 3))
    others = [
        noise + rng.choice([-10, 10], (60, 1, 1, 1)),
        (noise - 120) * rng.choice([1, 3], (60, 1, 1, 1)),
        photographs(60),
        stripe_array(60),
    ]
    sets = [torch.tensor(images).float().permute(0, 3, 1, 2) for images in (noise, *others)]
    assert [is_noise(images) for images in sets] == [True, False, False, False, False]


def test_a_run_on_noise_says_so(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(24, 16, 16, 3), dtype=np.uint8)
    assert "noise" in homelearn.report(homelearn.train(noise, tmp_path, **QUICK)).verdict
