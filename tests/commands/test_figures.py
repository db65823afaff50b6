"""What `predict` and `eval MODEL` print, by the source of the labels."""

import json

import numpy as np
import pytest
from images import blobs, read_rows, save_embeddings, write_classes

import homelearn
from homelearn import HomelearnError

LABELS = np.arange(1200) % 4


@pytest.fixture
def file(tmp_path):
    save_embeddings(tmp_path / "e.npz", blobs(LABELS, spread=2.2), LABELS)
    return tmp_path / "e.npz"


def table(path, **paths_by_source):
    rows = [
        f"{name},{name.split('/')[0]},{source.strip('_')}\n"
        for source, names in paths_by_source.items()
        for name in names
    ]
    path.write_text("path,label,label_source\n" + "".join(rows))
    return path


def true_accuracy(found):
    return 100 * np.mean([path[:2] for path in found.paths] == np.array(found.predicted))


def test_chosen_labels_give_no_figure_and_random_ones_then_do(cli, file, tmp_path):
    labels, more, out = (tmp_path / name for name in ("l.csv", "more.csv", "p.csv"))
    cli("select", file, "--count", 20, "--out", labels)
    assert {row["label_source"] for row in read_rows(labels)} == {"chosen"}
    chosen = [row["path"] for row in read_rows(labels)]
    table(labels, chosen=chosen)
    _, said, _ = cli("predict", file, "--labelled", labels, "--out", out)
    assert ("%" in said, "20 random labels would" in said) == (False, True)
    found = json.loads(cli("predict", file, "--labelled", labels, "--out", out, "--json")[1])
    assert (found["accuracy"], found["accuracy_interval"], found["per_class"]) == (None, None, {})

    cli("select", file, "--count", 60, "--labelled", labels, "--random", "--out", more)
    assert {row["label_source"] for row in read_rows(more)} == {"random"}
    drawn = [row["path"] for row in read_rows(more)]
    assert not set(drawn) & set(chosen)
    assert homelearn.select(file, count=9, labelled=labels, random=True).paths == drawn[:9]
    found = homelearn.predict(file, None, table(labels, chosen=chosen, random=drawn), out)
    low, high = found.accuracy_interval
    assert low < true_accuracy(found) < high < low + 23
    assert found.labelled == 80
    written = [row["class"] for row in read_rows(out)]
    for name, count in found.counts.items():
        assert count["predicted"] == written.count(name)
        assert (
            count["interval"][0]
            <= sum(path[:2] == name for path in found.paths)
            <= count["interval"][1]
        )
        assert f"{count['predicted']}  " in repr(found)


def test_select_does_not_go_round_the_random_labels(file, tmp_path):
    first = homelearn.select(file, count=12).paths
    drawn = homelearn.select(file, count=30, random=True).paths
    chosen = []
    for name in ("c0", "c1"):
        labels = table(tmp_path / "l.csv", chosen=first)
        rows = "".join(f"{path},{name},random\n" for path in drawn if path not in first)
        labels.write_text(labels.read_text() + rows)
        chosen.append(homelearn.select(file, count=10, labelled=labels).paths)
    assert chosen[0] == chosen[1]


def test_random_labels_can_stand_beside_a_folder_or_another_table(cli, run, tmp_path):
    images = write_classes(tmp_path / "images", 12, seed=3)
    folder = write_classes(tmp_path / "labelled", 3, seed=4)
    drawn = homelearn.select(run, images, 24, labelled=folder, random=True).paths
    tables = [table(tmp_path / f"{n}.csv", random=drawn[n::2]) for n in range(2)]
    flags = [each for path in (folder, *tables) for each in ("--labelled", path)]
    found = json.loads(
        cli("predict", run, images, *flags, "--out", tmp_path / "p.csv", "--json")[1]
    )
    assert (found["labelled"], len(found["paths"])) == (33, 12)
    assert found["estimate"]["measured_on"] == "random"
    assert homelearn.predict(run, images, [images, *tables], save=tmp_path / "m").labelled == 36
    tables[1].write_text(f"path,label\n{drawn[0]},other\n")
    for labelled, message in ((tables, "an earlier table"), ([folder, images], "only one other")):
        with pytest.raises(HomelearnError, match=message):
            homelearn.predict(run, images, labelled)


def test_labels_without_a_source_describe_only_themselves(file, tmp_path):
    names = [f"c{index % 4}/{index}.png" for index in range(40)]
    found = homelearn.predict(
        file, labelled=table(tmp_path / "l.csv", _=names, random=["c0/400.png"])
    )
    assert found.estimate.random_labels_needed == 19
    assert found.estimate.measured_on == "labels"
    assert found.accuracy % 2.5 == 0
    assert "those labels alone, and not the predictions" in repr(found)


def test_accepted_predictions_change_no_answer_and_raise_no_figure(file, tmp_path):
    labels = table(tmp_path / "l.csv", random=homelearn.select(file, count=50, random=True).paths)
    before = homelearn.predict(file, None, labels, tmp_path / "p.csv")
    text = labels.read_text()
    rows = [f"{p},{c},accepted\n" for p, c in zip(before.paths, before.predicted, strict=True)]
    for accepted in (rows[400:], rows[:800], rows[::2]):
        labels.write_text(text + "".join(accepted))
        after = homelearn.predict(file, labelled=labels)
        assert len(after.paths) == 1150 - len(accepted)
        assert after.estimate.accepted == len(accepted)
        assert set(zip(after.paths, after.predicted, strict=True)) < set(
            zip(before.paths, before.predicted, strict=True)
        )
        assert after.accuracy <= before.accuracy
        assert after.accuracy_interval[0] < true_accuracy(after) <= after.accuracy_interval[1]

    # A table of predictions teaches, for want of other labels, but is never scored.
    again = homelearn.predict(file, labelled=tmp_path / "p.csv")
    assert (again.labelled, again.accuracy, again.columns) == (1150, None, {})


def test_sources_survive_in_ready_embeddings_and_eval_scores_no_accepted_label(run, tmp_path):
    names = sorted(f"{f.parent.name}/{f.name}" for f in write_classes(tmp_path, 10).glob("*/*"))
    labels = table(tmp_path / "l.csv", chosen=names[::2], accepted=names[1::2])
    assert homelearn.evaluate(run, labels, baselines=False).scored_images == 15
    for suffix in ("npz", "csv", "parquet"):
        homelearn.embed(run, labels, file := tmp_path / f"e.{suffix}")
        found = homelearn.predict(file, labelled=file, save=tmp_path / suffix)
        assert (found.accuracy, found.labelled, found.estimate.accepted) == (None, 15, 15)


@pytest.mark.parametrize("are_whole", [True, False])
@pytest.mark.parametrize("kind", ["patients", "copies"])
def test_a_random_label_is_held_out_as_it_was_drawn(kind, are_whole, tmp_path):
    """A patient's images are alike, but the patients' classes follow no pattern."""
    rng = np.random.default_rng(0)
    patients = np.arange(480) // 6
    classes = rng.integers(2, size=80)[patients]
    spread = 0.4 if kind == "patients" else 0.002
    rows = rng.normal(size=(80, 128))[patients] + spread * rng.normal(size=(480, 128))
    paths = save_embeddings(tmp_path / "e.npz", rows, classes)
    is_drawn = patients < 30 if are_whole else rng.random(480) < 0.4
    lines = [
        f"{path},{path[:2] * drawn},random,{patient if kind == 'patients' else ''}\n"
        for path, drawn, patient in zip(paths, is_drawn.tolist(), patients, strict=True)
    ]
    (tmp_path / "l.csv").write_text("path,label,label_source,patient\n" + "".join(lines))
    found = homelearn.predict(tmp_path / "e.npz", labelled=tmp_path / "l.csv")
    low, high = found.accuracy_interval
    assert low < true_accuracy(found) < high
    assert (high < 80) if are_whole else (low > 80)


def test_random_labels_of_other_images_do_not_measure_these(run, data, tmp_path):
    names = [f"{f.parent.name}/{f.name}" for f in write_classes(tmp_path, 10, seed=7).glob("*/*")]
    found = homelearn.predict(run, data, table(tmp_path / "l.csv", random=names))
    assert (found.estimate.measured_on, found.estimate.random_labels) == ("labels", 0)


def test_eval_scores_a_saved_classifier_on_what_it_did_not_learn_from(cli, file, tmp_path):
    names = [f"c{index % 4}/{index}.png" for index in range(40) if index % 4 < 3]
    found = homelearn.predict(
        file, labelled=table(tmp_path / "l.csv", _=names), save=tmp_path / "m"
    )
    scores = json.loads(cli("eval", tmp_path / "m", file, "--json")[1])
    assert scores["accuracy"] == pytest.approx(true_accuracy(found), abs=0.01)
    assert np.ptp(scores["accuracy_interval"]) < 6
    embedded = dict(np.load(file), label_sources=["random"] + [""] * 1099 + ["chosen"] * 100)
    np.savez(tmp_path / "mixed.npz", **embedded)
    assert homelearn.evaluate(tmp_path / "m", tmp_path / "mixed.npz").scored_images == 1070
    assert (scores["scored_images"], scores["learned_images"]) == (1170, 30)
    assert (scores["unknown_classes"], scores["per_class"]["c3"]["recall"]) == (["c3"], 0)


def test_eval_of_a_classifier_takes_the_test_split_and_refuses_labels_that_cannot_score_it(
    run, data, tmp_path
):
    homelearn.predict(run, data, data / "train", save=tmp_path / "m")
    scores = homelearn.evaluate(tmp_path / "m", data)
    right = np.equal(
        homelearn.load(tmp_path / "m").predict(data / "test"),
        np.repeat(["across", "checks", "down"], 6),
    )
    assert (scores.scored_images, scores.accuracy) == (18, round(100 * right.mean(), 2))
    with pytest.raises(HomelearnError, match="learned from every"):
        homelearn.evaluate(tmp_path / "m", data / "train")
    names = [
        f"{f.parent.name}/{f.name}" for f in write_classes(tmp_path, 3, seed=7).glob("*/*.png")
    ]
    for source, message in (("chosen", "were chosen"), ("accepted", "no accepted")):
        with pytest.raises(HomelearnError, match=message):
            homelearn.evaluate(tmp_path / "m", table(tmp_path / "l.csv", **{source: names}))
