import numpy as np
import pytest
from images import QUICK, photographs, save, stripe_array, write_classes

import homelearn


def test_copies_with_random_labels_score_near_chance(run):
    rng = np.random.default_rng(0)
    exposures = photographs(60).repeat(3, 0) * np.tile([0.7, 1, 1.1], 60)[:, None, None, None]
    data = exposures.clip(max=255).astype(np.uint8), rng.permutation(np.arange(60) % 2).repeat(3)
    scores = homelearn.evaluate(run, data, baselines=False)
    assert max(scores.knn_top1, scores.linear_top1) < 70
    assert "120 images stay with a copy" in scores.note


def test_copies_across_the_users_split_are_counted_and_scored_apart(run, tmp_path):
    pictures = photographs(40)
    for place, image in enumerate(pictures):
        save(tmp_path / ("train" if place < 30 else "test") / f"{place % 2}/{place}.png", image)
    for place in range(12):
        save(tmp_path / f"test/{place % 2}/{place}.png", pictures[place] // 2 + 50)
    scores = homelearn.evaluate(run, tmp_path, baselines=False)
    assert (scores.leaked_images, scores.test_images) == (12, 22)
    assert scores.without_leaks.linear_top1 < scores.linear_top1
    assert "Without leaks" in str(scores)


def test_a_missed_rare_class_shows(run):
    labels = np.where(np.arange(90) % 3 == 0, "across", "other")
    labels[np.arange(1, 90, 15)] = "rare"
    scores = homelearn.evaluate(run, (stripe_array(90), labels), baselines=False)
    recalls = [own["recall"] for own in scores.per_class.values()]
    assert scores.balanced_top1 == pytest.approx(np.mean(recalls), abs=0.01)
    assert (scores.per_class["rare"]["count"], scores.majority_top1) == (6, 60)
    assert scores.balanced_top1 < scores.linear_top1 - 10
    assert {"rare", "other"} == {scores.confusions[0]["label"], scores.confusions[0]["predicted"]}
    assert "rare as other" in str(scores)


def test_what_a_run_saw_is_told_by_pixels_and_passes_through_init(run, data, tmp_path):
    assert homelearn.evaluate(run, data, baselines=False).seen_images == 0
    options = QUICK | {"epochs": 1}
    leaked = homelearn.train(sorted(data.glob("test/down/*")), tmp_path / "leaked", **options)
    child = homelearn.train(data, tmp_path / "child", init=leaked, **options)
    for own in (leaked, child):
        assert "6 of the 18 were seen" in homelearn.evaluate(own, data, baselines=False).note


def test_eval_and_predict_give_one_answer_for_the_same_labels(run, data, tmp_path):
    few = write_classes(tmp_path, 4, seed=3, classes="abcd")
    scores, guesses = homelearn.evaluate(run, few), homelearn.predict(run, data, few)
    assert 0 < scores.accuracy == guesses.accuracy < 100
    low, high = guesses.accuracy_interval
    assert low <= scores.linear_top1 <= high
    # 16 labels give Clopper and Pearson's interval a width of up to 51.
    assert 30 < high - low < 65
