"""In a browser: a key labels what is shown as selected, and nothing else."""

import pytest
from images import CLASSES
from playwright.sync_api import expect
from tabs import labels_in, true_labels, write_labels

FIRST, SECOND, THIRD = (f"across/across0{number}.png" for number in range(3))


def test_a_class_keeps_its_key_and_colour(open_tab, serve, images):
    tab = open_tab(page := serve(images))
    tab.name_classes("rust", "mould", "blight", "aphids")
    tab.press("ArrowRight", "1", "2", "4")
    tab.wait_until_saved()
    before = tab.classes()
    assert {name: key for name, (key, *_) in before.items()} == {
        "rust": "1",
        "mould": "2",
        "blight": "3",
        "aphids": "4",
    }
    tab.reload()
    assert tab.classes() == before
    tab.rename("rust", "mould")
    page.stop()
    del before["rust"]
    before["mould"][1] = 2
    assert open_tab(serve(images)).classes() == before


def test_typing_is_never_a_shortcut(tab, table):
    tab.press("a")
    tab.name_classes("leaf")
    tab.type(" unripe\n")
    tab.tile(FIRST).dblclick()
    tab.name_classes("mosaic virus 1")
    tab.visit("Review")
    tab.type(" pasture\n")
    tab.press("Escape", "/")
    tab.type("us 1 n 0")
    tab.wait_until_saved()
    labels = labels_in(table)
    assert labels.pop(FIRST) == "mosaic virus 1"
    assert list(labels.values()) == ["leaf"] * 41


def test_the_large_picture_is_the_one_that_gets_the_label(tab, table):
    tab.name_classes("a", "b")
    tab.visit("Label")
    expected = {}
    for before, key, name in (("Enter", "1", "a"), ("Escape", "2", "b")):
        tab.press(before)
        expected[tab.large()] = name
        tab.press(key)
    tab.press("Enter")
    tab.page.locator(".viewer .tile").last.click()
    expect(tab.page.locator("#matching")).to_have_text("42 images")
    similar = tab.large()
    tab.press("Escape")
    assert tab.selected() == [similar]
    tab.press("1")
    tab.wait_until_saved()
    assert labels_in(table) == expected | {similar: "a"}


@pytest.mark.parametrize("view", ["Label", "Images"])
def test_undo_returns_to_the_image_and_says_what_it_undid(view, tab, table):
    tab.name_classes("wrong", "right")
    tab.visit(view)
    tab.press("Home")
    (first,) = tab.selected()
    tab.press("1", "u")
    tab.says("#message", f"Undid: {first} → wrong")
    assert tab.selected() == [first]
    tab.press("2")
    tab.wait_until_saved()
    assert labels_in(table) == {first: "right"}


def test_redo_returns_to_the_image_of_a_class_that_it_makes_again(tab):
    tab.press("ArrowRight", "Space")
    tab.name_classes("a")
    tab.press("u", "ArrowRight", "Shift+U")
    tab.wait_until_saved()
    assert tab.selected() == [FIRST]


def test_undo_and_redo_outlast_a_restart_and_the_history_undoes_any_step(
    open_tab, serve, images, table
):
    tab = open_tab(page := serve(images))
    tab.name_classes("a")
    tab.press("ArrowRight", "1", "1", "1", "u")
    tab.wait_until_saved()
    page.stop()
    tab = open_tab(serve(images), "review")
    tab.press("Shift+U")
    assert tab.selected() == [THIRD]
    tab.button("History").click()
    tab.page.get_by_role("listitem").filter(has_text="across00.png").get_by_role("button").click()
    tab.wait_until_saved()
    assert labels_in(table) == {SECOND: "a", THIRD: "a"}


def test_undoing_a_rename_a_merge_and_a_deletion_leaves_page_and_table_alike(tab, table):
    tab.name_classes("sick", "well")
    tab.press("ArrowRight", "1", "2")
    tab.wait_until_saved()
    before = (labels_in(table), tab.classes())
    tab.rename("sick", "ill")
    tab.rename("ill", "Well")
    assert list(tab.classes()) == ["well"]
    assert labels_in(table) == {FIRST: "well", SECOND: "well"}
    tab.button("Edit well").click()
    tab.button("Delete the class and its 2 labels").click()
    tab.wait_until_saved()
    assert (labels_in(table), tab.classes()) == ({}, {})
    tab.press("u", "u", "u")
    tab.wait_until_saved()
    assert (labels_in(table), tab.classes()) == before


def test_tabs_follow_each_other_and_undo_takes_back_only_its_own(open_tab, serve, images, table):
    one, other = (open_tab(page) for page in [serve(images)] * 2)
    one.name_classes("a", "b")
    one.press("ArrowRight", "1", "1")
    other.says("#facts", "2 of 42")
    other.press("ArrowRight", "2")
    expect(one.tile(FIRST)).to_have_text("b")
    table.write_text(table.read_text().replace(f"{SECOND},a", f"{SECOND},corrected"))
    expect(one.tile(SECOND)).to_have_text("corrected")
    one.press("u", "u")
    one.says("#message", "1 change left out")
    one.wait_until_saved()
    assert labels_in(table) == {FIRST: "b", SECOND: "corrected"}


def test_naming_many_classes_labels_nothing_and_a_few_letters_find_each(tab, table):
    tab.visit("Label")
    tab.name_classes(
        *(f"Tomato {word}" for word in "abcdefghijklm"), "Tomato mosaic virus", "Étiolé"
    )
    tab.wait_until_saved()
    assert not table.exists()
    assert len({colour for *_, colour in tab.classes().values()}) == 15
    expected = {}
    for letters, name in (("vir", "Tomato mosaic virus"), ("eti", "Étiolé"), ("tom k", "Tomato k")):
        expected[tab.large()] = name
        tab.type(f" {letters}\n")
    tab.press("Space", "Enter", "Escape")
    tab.wait_until_saved()
    assert labels_in(table) == expected


def test_classes_that_are_numbers_are_typed_as_such(open_tab, serve, images, table):
    names = list(true_labels(images))
    write_labels(table, labels := {name: str(number) for number, name in enumerate(names[-15:])})
    tab = open_tab(serve(images))
    tab.press("ArrowRight")
    tab.type("12\n30")
    tab.wait_until_saved()
    assert labels_in(table) == labels | {FIRST: "12", SECOND: "3", THIRD: "0"}


def test_a_key_can_be_changed_and_works_in_any_layout(tab, table):
    tab.name_classes("a", "b")
    tab.button("Edit b").click()
    tab.choose("Key", "Key B")
    tab.button("Save").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    tab.press("ArrowRight")
    for key, code in (("&", "Digit1"), ("и", "KeyB"), ("&", "Digit1"), ("г", "KeyU")):
        tab.page.locator("body").dispatch_event("keydown", {"key": key, "code": code})
    tab.wait_until_saved()
    assert labels_in(table) == {FIRST: "a", SECOND: "b"}


def test_the_cursor_passes_finished_and_skipped_images_and_a_skip_lasts(
    open_tab, serve, images, table
):
    tab = open_tab(page := serve(images), "label")
    tab.name_classes("a")
    queue = tab.shown()
    tab.press("s", "1", "1", "Home")
    tab.visit("Images")
    tab.visit("Label")
    assert tab.large() == queue[3]
    for _ in range(5):
        tab.page.keyboard.down("1")
    tab.page.keyboard.up("1")
    for count in (1, 2):
        tab.page.locator("#classes .give").dispatch_event("click", {"detail": count})
    tab.wait_until_saved()
    assert list(labels_in(table)) == queue[1:5]
    page.stop()
    tab = open_tab(serve(images), "label")
    assert not set(tab.shown()) & set(queue[:5])
    tab.visit("Images")
    tab.choose("Label", "Skipped")
    assert tab.shown() == queue[:1]


def test_the_queue_goes_on_by_itself_to_an_accuracy_and_shows_no_prediction(tab, table):
    tab.name_classes(*CLASSES)
    tab.visit("Label")
    for done in range(42):
        if done == 20:
            tab.wait_for_predictions()
            assert "Predicted" not in tab.page.locator("main, footer").evaluate_all(
                "(all) => all.map((each) => each.innerHTML).join()"
            )
            tab.says("#accuracy", "No accuracy yet: it takes 14 more")
        tab.press(str(1 + CLASSES.index(tab.large().split("/")[0])))
    tab.says("main", "Every image is labelled")
    assert list(labels_in(table, "label_source").values())[:6] == ["chosen", "chosen", "random"] * 2


def test_replacing_several_labels_asks_first(tab, table):
    tab.name_classes("a", "b")
    tab.press("ArrowRight", "1", "1", "a", "2")
    tab.says("dialog", "2 of them have another label")
    tab.press("1", "Enter")
    tab.says("#facts", "42 of 42")
    tab.press("a", "0", "Escape")
    tab.wait_until_saved()
    assert list(labels_in(table).values()) == ["a"] * 2 + ["b"] * 40


def test_a_label_from_another_tab_under_the_cursor_is_not_replaced_unasked(open_tab, serve, images):
    one, other = (open_tab(page, "label") for page in [serve(images)] * 2)
    one.name_classes("a", "b")
    one.press("1")
    other.says("#facts", "1 of 42")
    other.press("2")
    other.says("dialog", "1 of them has another label")


def test_only_a_class_that_is_shown_is_taken_and_a_void_key_is_no_step(
    open_tab, serve, images, table
):
    labels = true_labels(images, "*/*1?.png") | {FIRST: "down"}
    write_labels(table, labels)
    tab = open_tab(serve(images))
    tab.wait_for_predictions()
    tab.press("Home", "y")
    tab.says("#message", "No class is proposed")
    tab.press("ArrowRight", "y", "u", "0", "Shift+U")
    tab.wait_until_saved()
    assert labels_in(table) == labels | {SECOND: "across"}


def test_a_control_that_the_mouse_used_gives_the_keys_back(tab, table):
    tab.name_classes("a")
    control = tab.page.get_by_label("Label", exact=True)
    control.dispatch_event("pointerdown")
    control.focus()
    tab.choose("Label", "No label")
    tab.press("ArrowRight")
    tab.page.get_by_text("Contrast").click()
    tab.page.get_by_label("Brightness").click()
    tab.press("1", "Escape")
    expect(tab.page.get_by_label("Brightness")).to_be_hidden()
    tab.wait_until_saved()
    assert labels_in(table) == {FIRST: "a"}


def test_a_refused_label_stays_on_show(tab):
    tab.name_classes("a")
    tab.press("Home")
    tab.type(" -1\n1")
    tab.says("#alerts", "would not be read as a class")
