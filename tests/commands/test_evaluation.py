import copy
import csv
import json
import shutil

import numpy as np
import pytest
import torch
from images import QUICK, same_weights, save, stripe_array, write_classes
from sklearn.linear_model import LogisticRegression

import homelearn
from homelearn import HomelearnError
from homelearn.tasks import probe
from homelearn.tasks.folds import assign_folds
from homelearn.tasks.knn import hits, knn_votes, neighbour_count
from homelearn.tasks.scores import score


def blobs(count, classes, features=10, spread=1.0):
    labels = torch.arange(count) % classes
    return torch.randn(classes, features)[labels] + spread * torch.randn(count, features), labels


def test_eval_prints_one_json_object_with_its_baselines(cli, run, data):
    status, out, _ = cli("eval", run.path, data, "--json")
    result = json.loads(out)
    assert (status, result["split"], result["train_images"], result["test_images"]) == (
        0,
        "test",
        48,
        18,
    )
    assert result["knn_top1"] > 90
    assert result["linear_top1"] > result["raw_pixels"]["linear_top1"]
    assert list(result["untrained"]["few_labels_top1"]) == ["1", "5"]
    assert "linear_top5" not in result


def test_without_a_test_split_one_is_held_out_and_that_is_said(cli, run, data):
    status, out, _ = cli("eval", run.path, data / "train")
    assert status == 0
    assert "seen unlabelled" in out
    assert "39 labels, 9 images scored at first, and 48 in all" in out
    assert cli("eval", run.path, data / "train")[1] == out


def test_classes_are_joined_by_name_and_one_only_in_test_is_reported(run, data, tmp_path, caplog):
    root = shutil.copytree(data, tmp_path / "data")
    (root / "test" / "across").rename(root / "test" / "novel")
    result = homelearn.evaluate(run, root, baselines=False)
    assert (result["test_images"], result["knn_top1"] > 90) == (12, True)
    assert "novel" in caplog.text


def test_eval_without_labels_says_how_to_give_them(run):
    with pytest.raises(HomelearnError, match="sub-folder for each class"):
        homelearn.evaluate(run, stripe_array(9))


def test_folds_are_stratified_and_never_divide_a_group():
    labels = np.repeat([0, 1, 2, 3], [50, 10, 2, 1])
    first = assign_folds(labels, np.arange(len(labels))) == 0
    assert np.bincount(labels[first], minlength=4).tolist() == [10, 2, 1, 0]
    groups = np.random.default_rng(0).integers(12, size=len(labels))
    folds = assign_folds(labels, groups)
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    assert set(folds) == set(range(5))


def test_a_tables_groups_decide_what_is_held_out(run, data, tmp_path):
    root = shutil.copytree(data / "train", tmp_path / "data")
    rows = [f"{f.name},{f.parent.name},{int(f.stem[-2:]) // 8}\n" for f in root.rglob("*.png")]
    (root / "t.csv").write_text("path,label,slide\n" + "".join(rows))
    assert homelearn.evaluate(run, root / "t.csv", baselines=False)["test_images"] == 24


def test_k_shrinks_with_the_bank_and_a_class_without_votes_never_counts():
    features, labels = blobs(32, 8, spread=0.01)
    assert (neighbour_count(labels), neighbour_count(torch.arange(50_000) % 10)) == (2, 200)
    with torch.autocast("cpu"):
        votes = knn_votes(features.half(), labels, features.half(), 8)
    assert votes.dtype == torch.float32
    assert hits(votes, labels).all()
    assert not hits(votes, (labels + 1) % 8, top=5).any()


@pytest.mark.parametrize(("count", "features"), [(300, 10), (24, 60)])
def test_the_probe_is_scikit_learns_logistic_regression(count, features):
    x, labels = blobs(count, 3, features, spread=3)
    spread = x.std(0, correction=0)
    scaled = ((x - x.mean(0)) / (spread + 0.1 * spread.mean())).numpy()
    reference = LogisticRegression(alpha=probe.PRIOR * features, tol=1e-8).fit(scaled, labels)
    ours = probe.ProbeFitter(x).fit(x, labels, 3)(x).softmax(1)
    np.testing.assert_allclose(ours, reference.predict_proba(scaled), atol=5e-3)


def test_top5_appears_with_over_five_classes_and_dead_features_score_chance():
    features, labels = blobs(300, 6, spread=2)
    is_test = torch.arange(300) >= 240
    scores = score(features, labels, is_test)
    assert scores["linear_top5"] > scores["linear_top1"] > scores["few_labels_top1"]["1"]
    assert score(torch.ones(300, 4), labels, is_test)["linear_top1"] == pytest.approx(
        100 / 6, abs=0.01
    )


def test_embedding_ignores_the_batch_and_leaves_the_module_as_it_was(run):
    encoder, images = homelearn.load(run).train(), stripe_array(5)
    before = copy.deepcopy(encoder.state_dict())
    np.testing.assert_allclose(encoder.embed(images)[2:3], encoder.embed(images[2:3]), atol=1e-4)
    assert all(layer.training for layer in encoder.modules())
    assert same_weights(encoder.state_dict(), before)


def test_predict_covers_every_other_image_least_certain_first(cli, run, tmp_path):
    root = write_classes(tmp_path / "data", 8, seed=5)
    names = {"across": "=cmd()", "checks": "007", "down": "NA"}
    rows = [
        f"{kind}/{kind}0{index}.png,{name}\n" for kind, name in names.items() for index in range(4)
    ]
    (root / "few.csv").write_text("path,label\n" + "".join(rows))
    status, out, _ = cli(
        "predict", run.path, root, "--labelled", root / "few.csv", "--out", tmp_path / "p.csv"
    )
    assert status == 0
    assert "from 12 labels in 3 classes" in out
    predicted = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert sorted(row["path"][-6:-4] for row in predicted) == sorted(["04", "05", "06", "07"] * 3)
    assert all(
        row["class"] == (names | {"across": "'=cmd()"})[row["path"].split("/")[0]]
        for row in predicted
    )
    confidences = [float(row["confidence"]) for row in predicted]
    assert confidences == sorted(confidences)
    assert (
        "also an input"
        in cli(
            "predict", run.path, root, "--labelled", root / "few.csv", "--out", root / "few.csv"
        )[2]
    )


def test_compare_stops_continues_and_survives_a_failed_run(cli, data, tmp_path):
    flags = [
        f"--{name.replace('_', '-')}={value}"
        for name, value in QUICK.items()
        if name not in ("head", "pretrained")
    ]
    command = [
        "compare",
        data,
        "--out",
        tmp_path,
        "--methods",
        "home",
        "swav",
        "--seeds",
        "2",
        "--no-pretrained",
        *flags,
    ]
    status, _, err = cli(*command, "--max-time", "0s")
    assert (status, "4 runs are unfinished" in err) == (0, True)

    save(tmp_path / "home-seed0" / "report.html", stripe_array(1)[0], format="PNG")
    status, _, err = cli(*command)
    assert (status, "home-seed0 failed" in err) == (1, True)
    (tmp_path / "home-seed0" / "report.html").unlink()
    status, out, err = cli(*command)
    assert (status, err.count("Training on")) == (0, 1)
    assert "±" in out

    home, swav = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    runs = [tmp_path / f"home-seed{seed}" for seed in (0, 1)]
    scores = [homelearn.evaluate(run, data, baselines=False)["effective_rank"] for run in runs]
    assert float(home["effective_rank_mean"]) == pytest.approx(np.mean(scores), abs=0.01)
    assert (swav["method"], swav["seeds"]) == ("swav", "2")
    assert "small_views = 0" in (tmp_path / "swav-seed1" / "config.toml").read_text()
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
    assert "other settings" in cli(*command, "--epochs=3")[2]
