"""In a browser: Review's figures are `predict`'s, and its results are whole."""

import re

import numpy as np
import pytest
from images import CLASSES, blobs, read_rows, save, save_embeddings, stripe_array
from playwright.sync_api import expect
from tabs import labels_in, true_labels, write_labels

import homelearn


@pytest.fixture
def rows(tmp_path):
    """600 embeddings of four classes that overlap, and their true labels."""
    kinds = np.arange(600) % 4
    paths = save_embeddings(file := tmp_path / "rows.npz", blobs(kinds, spread=2.0), kinds)
    return file, {path: path[:2] for path in paths}


def test_labelling_the_queue_gives_a_figure_that_holds(open_tab, serve, rows, table):
    file, truth = rows
    tab = open_tab(serve(file), "label")
    tab.name_classes("c0", "c1", "c2", "c3")
    for done in range(70):
        if done == 50:
            tab.says("#accuracy", "No accuracy yet")
        tab.press(str(1 + int(tab.large()[1])))
    tab.visit("Review")
    tab.wait_for_predictions()
    found = homelearn.predict(file, labelled=table)
    true = 100 * np.mean([truth[p] == c for p, c in zip(found.paths, found.predicted, strict=True)])
    figure, low, high = map(int, re.findall(r"\d+", tab.page.locator("h1").inner_text()))
    assert (figure, low <= true <= high) == (round(found.accuracy), True)
    expect(tab.page.get_by_role("cell", name=re.compile(r"^\d+ \(\d+ to \d+\)"))).to_have_count(4)


def test_patients_are_held_out_together_as_by_predict(open_tab, serve, tmp_path, table):
    patients = np.arange(200) % 20
    paths = save_embeddings(file := tmp_path / "rows.npz", blobs(patients))
    lines = [f"{path},{patients[i] % 2},p{patients[i]}\n" for i, path in enumerate(paths[:120])]
    table.write_text("path,label,patient\n" + "".join(lines))
    expected = homelearn.predict(file, labelled=table).accuracy
    assert expected < 75
    open_tab(serve(file), "review").says("h1", f"on these labels alone {int(expected + 0.5)}%")


def test_accepted_predictions_are_marked_never_scored_and_exported(open_tab, serve, rows, table):
    file, truth = rows
    write_labels(table, dict(list(truth.items())[:60]), "random")
    before = homelearn.predict(file, labelled=table)
    answers = list(zip(before.paths, before.predicted, before.confidences, strict=True))
    sure = {path: name for path, name, confidence in answers if name == "c1" and confidence >= 0.8}
    tab = open_tab(serve(file), "review")
    tab.choose("Class to accept", "c1")
    tab.page.get_by_label("Least confidence").fill("80")
    tab.button(f"Accept {len(sure)}").click()
    tab.says("main", f"Neither learned from nor scored: {len(sure)} accepted")
    gallery = tab.page.get_by_role("row").filter(has_text="c2").first.get_by_role("link").nth(1)
    gallery.click()
    tab.press("a", "3")
    tab.visit("Review")
    tab.wait_for_predictions()
    sure |= {path: name for path, name, _ in answers if name == "c2"}
    sources = labels_in(table, "label_source")
    assert {p: name for p, name in labels_in(table).items() if sources[p] == "accepted"} == sure
    left, figure, *_ = map(int, re.findall(r"\d+", tab.page.locator("h1").inner_text()))
    assert (left, figure <= round(before.accuracy)) == (540 - len(sure), True)

    tab.button("Save predictions").click()
    tab.says("#results", "Saved")
    exported = table.with_name("labels-all.csv")
    assert labels_in(exported, "label_source") == dict.fromkeys(truth, "predicted") | sources
    assert labels_in(exported) == {path: name for path, name, _ in answers} | labels_in(table)


def test_wrong_labels_are_listed_until_they_are_settled(open_tab, serve, tmp_path, table):
    kinds = np.arange(300) % 3
    paths = save_embeddings(file := tmp_path / "rows.npz", blobs(kinds), kinds)
    wrong = dict.fromkeys(paths[0:12:3], "c1")
    write_labels(table, {path: path[:2] for path in paths[:200]} | wrong)
    tab = open_tab(serve(file), "review")
    tab.page.get_by_title("Labelled c1, predicted c0").click()
    assert tab.shown() == list(wrong)
    tab.page.go_back()
    tab.page.get_by_role("link", name="4 images").click()
    expect(tab.page.locator(".grid .caption")).to_have_text(["c0?", "c1"] * 4)
    *corrected, kept = tab.shown()
    tab.press("Home", "1", "1", "1", "2")
    tab.wait_until_saved()
    tab.reload()
    tab.says("main", "No image matches")
    assert [labels_in(table)[path] for path in (*corrected, kept)] == ["c0", "c0", "c0", "c1"]


def test_saving_has_one_true_status_and_is_all_or_nothing(open_tab, serve, images, table, run):
    write_labels(table, true_labels(images, "*/*0[0-3].png"))
    tab = open_tab(serve(images), "review")
    status = tab.page.locator("#results")
    tab.button("Save predictions").click()
    expect(status).to_have_text("Saved, for the labels as they are.")
    predictions, model = (
        table.with_name("labels-predictions.csv"),
        table.with_name("labels-classifier"),
    )
    homelearn.predict(run, images, table, expected := table.with_name("expected.csv"))
    assert read_rows(predictions) == read_rows(expected)
    assert homelearn.load(model).predict(stripe_array(3)) == list(CLASSES)

    tab.rename("down", "up")
    expect(status).to_contain_text("Out of date")
    predictions.write_text(predictions.read_text() + "mine.png,down,1,yes\n")
    files = [predictions, table.with_name("labels-all.csv"), *model.glob("classifier.*")]
    before = [file.read_bytes() for file in files]
    tab.button("Save predictions").click()
    expect(status).to_have_text(re.compile(r"^Not saved\. .*labels-predictions.csv was changed"))
    assert [file.read_bytes() for file in files] == before


def test_one_image_is_enough(open_tab, serve, tmp_path, table):
    save(tmp_path / "one" / "only.png", stripe_array(1)[0])
    tab = open_tab(serve(tmp_path / "one"), "look")
    for view in ("Look", "Map", "Images", "Review", "Label"):
        tab.visit(view)
        expect(tab.page.locator(".failed")).to_have_count(0)
    tab.press("Enter")
    tab.name_classes("it")
    tab.visit("Review")
    tab.button("Save predictions").click()
    tab.says("#results", "Saved")
    assert labels_in(table) == {"only.png": "it"}
