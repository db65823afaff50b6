"""In a browser: no label is lost, and what is not saved says so."""

import errno
import os

import pytest
from images import read_rows, save, stripe_array
from playwright.sync_api import expect
from tabs import labels_in, true_labels, write_labels

import homelearn
from homelearn.data.labels import editing

FIRST, SECOND, THIRD = (f"across/across0{number}.png" for number in range(3))


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_dropped_request_shows_as_unsaved_and_is_sent_again_once(lost, tab, table):
    tab.name_classes("a")
    tab.wait_until_saved()
    tab.drop(*[lost] * 1000)
    tab.press("ArrowRight", "1", "1")
    tab.says("#saved", "Not saved")
    expect(tab.page.locator(".unsaved")).to_have_count(2)
    tab.reload()
    assert labels_in(table) == {FIRST: "a", SECOND: "a"}
    tab.press("u", "u")
    tab.wait_until_saved()
    assert (labels_in(table), list(tab.classes())) == ({}, ["a"])


def test_a_table_that_cannot_be_written_is_named_and_written_later(tab, table, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(table))

    tab.name_classes("a")
    with monkeypatch.context() as patch:
        patch.setattr(editing, "write_whole", full)
        tab.tile(FIRST).dblclick()
        tab.press("1")
        expect(tab.page.get_by_role("alert")).to_contain_text("labels.csv: No space left")
        expect(tab.page.get_by_role("alert")).to_be_in_viewport()
    tab.wait_until_saved()
    assert labels_in(table) == {FIRST: "a"}


def test_a_table_that_is_moved_away_is_not_begun_anew(open_tab, serve, images, table):
    write_labels(table, {SECOND: "a"})
    tab = open_tab(serve(images))
    moved = table.rename(table.with_name("moved.csv"))
    tab.press("Home", "1")
    tab.says("#alerts", "Not saved: 1 change")
    moved.rename(table)
    tab.wait_until_saved()
    assert labels_in(table) == {FIRST: "a", SECOND: "a"}


def test_two_commands_on_one_table_follow_each_other(open_tab, serve, images, table):
    one, other = open_tab(serve(images)), open_tab(serve(images))
    one.name_classes("b", "a")
    other.says("#classes", "a")
    one.press("Home")
    other.press("Home", "ArrowDown", "ArrowDown")
    for _ in range(5):
        one.press("1")
        other.press("2")
    for tab in (one, other):
        tab.says("#facts", "10 of 42")
        tab.wait_until_saved()
        expect(tab.page.get_by_role("alert")).to_have_count(0)
    assert sorted(labels_in(table).values()) == ["a"] * 5 + ["b"] * 5
    assert one.classes() == other.classes()


def test_labels_that_a_spreadsheet_saved_over_are_offered_back(open_tab, serve, images, table):
    write_labels(table, {FIRST: "a", SECOND: "a", "down/down00.png": "b"})
    spreadsheet = table.read_text()
    tab = open_tab(page := serve(images))
    tab.press("Home", "2", "ArrowRight", "2", "ArrowRight", "1")
    tab.wait_until_saved()
    page.stop()
    table.write_text(spreadsheet.replace(f"{SECOND},a", f"{SECOND},corrected"))
    tab = open_tab(serve(images))
    tab.says("#alerts", "saved over 2 labels")
    tab.page.get_by_role("link", name="Show the images").click()
    assert tab.shown() == [FIRST, THIRD]
    tab.button("Put back").click()
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    assert labels_in(table) == {FIRST: "b", SECOND: "corrected", THIRD: "a", "down/down00.png": "b"}


def test_odd_names_stay_text_and_their_labels_outlast_a_restart(open_tab, serve, tmp_path):
    names = [
        " lead.png",
        "two\nlines.png",
        os.fsdecode(b"caf\xe9.png"),
        "<img src=x>.png",
        "=a.png",
    ]
    for name, pixels in zip(names, stripe_array(5), strict=True):
        save(tmp_path / "odd" / name, pixels)
    tab = open_tab(page := serve(tmp_path / "odd"))
    tab.name_classes("<b>x")
    tab.press("ArrowRight", *"11111")
    tab.wait_until_saved()
    page.stop()
    tab = open_tab(serve(tmp_path / "odd"))
    expect(tab.page.locator(".grid .tile")).to_have_text(["<b>x"] * 5)
    assert {"two\\nlines.png", "<img src=x>.png"} < set(tab.shown())
    tab.press(*"uuuuu")
    tab.says("#facts", "0 of 5")


def test_the_users_other_cells_stay_and_new_rows_are_as_wide(open_tab, serve, images, table):
    table.write_text(f"path,label,note,more\n{FIRST},a, as typed ,x\n")
    tab = open_tab(serve(images))
    tab.press("ArrowRight")
    tab.name_classes("b")
    tab.press("ArrowRight", "1")
    tab.wait_until_saved()
    assert table.read_text().splitlines()[1:] == [
        f"{FIRST},b, as typed ,x,",
        f"{SECOND},a,,,chosen",
    ]


def test_rows_that_name_no_image_are_counted_and_named(tab, table):
    table.write_text("path,label\ndown/down00.png,a\n<b>gone.png,b\n")
    tab.page.get_by_text("1 row of the table names no image").click()
    expect(tab.page.get_by_text("<b>gone.png (line 3)")).to_be_visible()


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_file_that_goes_is_named_and_passed_over(is_damaged, open_tab, serve, images, table, run):
    write_labels(table, true_labels(images, "*/*0[0-4].png"))
    tab = open_tab(serve(images), "review")
    tab.says("main", "Learned from 15 labels")
    content = (file := images / "down/down00.png").read_bytes()
    file.write_bytes(b"x") if is_damaged else file.unlink()
    table.write_text(table.read_text() + "down/down09.png,down,chosen\n")
    tab.page.get_by_text("1 image is missing or unreadable").click()
    tab.says("#alerts", "down/down00.png")
    tab.wait_for_predictions()
    tab.says("main", "Learned from 15 labels")
    tab.button("Save predictions").click()
    tab.says("#results", "Saved")
    homelearn.predict(run, images, table, expected := table.with_name("expected.csv"))
    assert read_rows(table.with_name("labels-predictions.csv")) == read_rows(expected)
    tab.visit("Label")
    file.write_bytes(content)
    tab.visit("Review")
    tab.says("main", "Learned from 16 labels")
    expect(tab.page.locator("#alerts")).to_be_empty()
