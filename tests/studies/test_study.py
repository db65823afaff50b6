"""The study on higher orders is fair, and can be stopped and continued."""

import json
import math
import time
from collections import Counter
from dataclasses import replace

import pytest
from images import write_classes
from study import conduct, read_results
from study_plan import (
    GRIDS,
    LONG,
    MATCHED,
    ORDER_2,
    ORDER_3,
    SIZES,
    SMALL_BATCH,
    WEIGHTS,
    Trial,
    best_options,
    trials,
)
from study_tables import PAGE, PUBLISHED, page, tables
from study_trial import Study, attempt, images_of

from homelearn.losses import HOMELoss
from homelearn.settings.choices import Choices


def whole_plan(score):
    results, plan = {}, []
    while waiting := [trial for trial in trials(results) if trial.key not in results]:
        plan += waiting
        results |= {trial.key: score(trial) for trial in waiting}
    return plan


def test_every_method_is_tuned_alike_and_never_on_the_test_split():
    plan = whole_plan(lambda trial: {"linear_top1": 70 + ("setting 2" in trial.name)})
    assert Counter(trial.part for trial in plan if trial.part != "fashion") == {
        "tuning": 28,
        "test": 21,
        "repeats": 6,
        "untuned": 8,
        "conditions": 24,
    }
    assert len({trial.key for trial in plan}) == len(plan)
    for trial in plan:
        Choices({k: v for k, v in trial.options.items() if k != "variant"})
        assert trial.is_scored_on_test == (trial.part not in ("tuning", "conditions"))
        if trial.part == "repeats":
            assert trial.options["weight"][0] == 40
            assert trial.options["repeats"] == (trial.name != MATCHED)
        elif trial.name == MATCHED:
            assert trial.options == {"method": "home", "orders": [2], "weight": [20]}
        elif trial.part in ("test", "fashion"):
            assert trial.options == GRIDS[trial.name][1]


def test_the_best_three_and_the_two_rivals_go_on_to_fashion_mnist():
    winners = ("PM", "SimCLR", ORDER_2)
    plan = whole_plan(lambda trial: {"linear_top1": 70} if trial.name in winners else {})
    chosen = Counter(trial.name for trial in plan if trial.data == "fashion")
    assert chosen == dict.fromkeys([*winners, ORDER_3, "Barlow Twins"], 3)


@pytest.fixture
def study(tmp_path):
    write_classes(tmp_path / "data" / "train", 20, seed=0)
    write_classes(tmp_path / "data" / "test", 20, seed=1)
    shared = {
        "encoder": "small",
        "device": "cpu",
        "augment": "photo",
        "batch_size": 18,
        "head": (16, 8),
    }
    return Study({"cifar10": tmp_path / "data"}, tmp_path / "work", 2, shared, math.inf)


def test_validation_images_come_from_the_training_split_and_are_not_trained_on(study):
    whole, tuning = (images_of(study.data["cifar10"], on_test) for on_test in (True, False))
    assert (tuning.images == whole.training_images).all()
    assert (len(tuning.training_images), int(tuning.is_test.sum())) == (54, 6)


def test_a_trial_that_runs_out_of_time_continues_and_is_audited(study):
    trial = Trial("test", ORDER_3, GRIDS[ORDER_3][0] | {"weight": [1, 1]})
    images_of(study.data["cifar10"], True)
    assert attempt(replace(study, deadline=time.time() + 0.01), trial) is None
    result = attempt(study, trial)
    assert result["linear_top1"] > 50
    assert result["audit"]["encoder"]["2"] > 1
    assert not any(study.work.iterdir())

    linear = {ORDER_3: (70, 71, 75), ORDER_2: (69, 69, 72)}
    rows = [
        result | {"key": f"{name} {seed}", "name": name, "linear_top1": linear[name][seed]}
        for name in linear
        for seed in range(3)
    ]
    leads, scores, audits, _ = tables({row["key"]: row for row in rows})
    assert f"| CIFAR-10 | {ORDER_2} | +2.0 ± 1.0 | +0.0 ± 0.0 |" in leads
    assert f"| {ORDER_3} | orders [2, 3], weight [1, 1] | 3 | 72.0 ± 2.6 |" in scores
    assert f"{result['audit']['projector']['3']:.2f} ± 0.00" in audits


def test_the_study_keeps_its_results_and_adds_only_what_is_missing(study, tmp_path, monkeypatch):
    plan = [Trial("tuning", name, {"method": name}) for name in ("home", "simclr")]
    monkeypatch.setattr("study.trials", lambda results: plan)
    file = tmp_path / "results.jsonl"
    file.write_text(json.dumps(earlier := {"key": plan[0].key, "linear_top1": 1}) + "\n")
    assert not conduct(replace(study, deadline=0), file, workers=1)
    assert conduct(study, file, workers=1)
    first, second = read_results(file).values()
    assert (first, second["name"]) == (earlier, "simclr")


def test_the_default_weights_are_those_that_won_the_tuning():
    winner = best_options(read_results(PUBLISHED), ORDER_3)
    assert HOMELoss().weights == dict(zip(winner["orders"], winner["weight"], strict=True))


def test_each_control_differs_from_its_run_in_order_3_alone():
    plan = {t.name: t for t in whole_plan(lambda trial: {}) if t.part == "conditions"}
    for title in (LONG, *SIZES, *WEIGHTS):
        ours, control = (plan[f"{title}: {name}"] for name in (ORDER_3, ORDER_2))
        assert ours.options["orders"] == [2, 3]
        without = ours.options | {"orders": [2], "weight": ours.options["weight"][:1]}
        assert control == replace(ours, name=control.name, options=without)
    assert plan[f"{SMALL_BATCH}: {ORDER_3}"].options["weight"] == [14.65, 0.73]


def test_the_page_shows_the_stored_results():
    assert PAGE.read_text(encoding="utf-8") == page(read_results(PUBLISHED))


@pytest.mark.parametrize("variant", ["tanh", "predictability"])
def test_the_variants_train(study, variant):
    options = {"method": "home", "variant": variant}
    assert attempt(study, Trial("conditions", variant, options))["linear_top1"] >= 50
