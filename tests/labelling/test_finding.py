"""In a browser: every image can be found, reached and read."""

import io

import numpy as np
import pytest
import tifffile
from images import QUICK, blobs, photographs, save, save_embeddings
from PIL import Image
from playwright.sync_api import expect
from tabs import labels_in, true_labels, write_labels

import homelearn
from homelearn.data.sources import tiles

LONG = [
    f"{plant}___{illness}"
    for plant in ("Tomato_greenhouse", "Tomatillo_greenhouse")
    for illness in ("Early_blight", "Late_blight", "Leaf_Mold", "Leaf_spot_of_Septoria", "healthy")
]


@pytest.fixture
def many(tmp_path):
    """2,500 embeddings of three classes that lie far apart."""
    kinds = np.arange(2500) % 3
    return tmp_path / "rows.npz", save_embeddings(tmp_path / "rows.npz", blobs(kinds), kinds)


def matching(tab):
    return int(tab.page.locator("#matching").inner_text().split()[0].replace(",", ""))


def test_any_image_is_reached_by_scrolling_by_keys_or_by_name(open_tab, serve, many):
    file, paths = many
    tab = open_tab(serve(file))
    assert len(tab.shown()) < 150
    tab.page.locator(".grid").evaluate("(grid) => grid.scrollTo(0, grid.scrollHeight)")
    expect(tab.tile(paths[-1])).to_be_in_viewport()
    tab.press("Home")
    above = tab.tile(paths[0]).bounding_box()
    tab.press("ArrowDown")
    below = tab.tile(*tab.selected()).bounding_box()
    assert (below["x"], below["y"] > above["y"]) == (above["x"], True)
    tab.press("End")
    expect(tab.tile(paths[-1])).to_be_in_viewport(ratio=0.99)
    tab.type("/C2 1235\n")
    assert tab.shown() == tab.selected() == ["c2/1235.png"]


def test_filters_combine_outlast_a_reload_and_select_all_means_all(open_tab, serve, many, table):
    file, paths = many
    lines = [f"{path},{path[:2] * (i < 30)},site {i % 5}\n" for i, path in enumerate(paths)]
    table.write_text("path,label,site\n" + "".join(lines))
    found = homelearn.predict(file, labelled=table)
    sites = dict(zip(found.paths, found.columns["site"], strict=True))
    answers = zip(found.paths, found.predicted, found.confidences, strict=True)
    sure = [path for path, name, share in answers if name == "c1" and round(share, 4) >= 0.9]
    expected = {path for path in sure if sites[path] == "site 2"}
    tab = open_tab(serve(file))
    tab.choose("Cluster", "Cluster 0")
    assert matching(tab) == homelearn.cluster(file).clusters.count(0)
    tab.button("Clear the filters").click()
    tab.choose("Label", "No label")
    tab.choose("Prediction", "Predicted c1")
    tab.choose("site", "site: site 2")
    tab.page.get_by_label("Least confidence").fill("90")
    tab.reload()
    assert matching(tab) == len(expected) > len(tab.shown())
    tab.press("ArrowRight", "1")
    (first,) = expected & {tab.shown()[0]}
    tab.press("a")
    tab.name_classes("rest")
    tab.wait_until_saved()
    labels = labels_in(table)
    assert {path for path, name in labels.items() if name == "rest"} == expected - {first}
    assert (labels[first], matching(tab)) == ("c0", len(expected))
    tab.press("r")
    tab.says("main", "No image matches")


def test_a_region_of_the_map_holds_every_image_in_it(open_tab, serve, many, table):
    file, paths = many
    write_labels(table, {path: path[:2] for path in paths[:6]})
    tab = open_tab(serve(file), "map")
    tab.says("main", "2,000 images were laid out")
    expect(tab.page.get_by_role("group", name="Legend").get_by_role("button")).to_have_count(3)
    tab.press("Home")
    ring = tab.page.locator(".plot i").bounding_box()
    tab.page.mouse.move(ring["x"] + 5, ring["y"] + 5)
    assert tab.page.get_by_role("tooltip").get_attribute("aria-label").startswith("c0/")
    box = tab.page.locator("canvas").bounding_box()
    tab.page.mouse.move(box["x"] + 3, box["y"] + 3)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + box["width"] - 3, box["y"] + box["height"] - 3)
    tab.page.mouse.up()
    tab.says("#selection", "2,494 to label, 6 labelled")
    tab.press("1")
    tab.says("dialog", "4 of them have another label")
    tab.button("Replace 4 labels too").click()
    tab.wait_until_saved()
    assert labels_in(table) == dict.fromkeys(paths, "c0")


def test_a_cluster_leads_to_its_images(open_tab, serve, images):
    tab = open_tab(serve(images), "look")
    name = (tile := tab.page.locator("section .tile").nth(1)).get_attribute("title")
    tile.click()
    assert tab.selected() == [name] == tab.shown()[1:2]
    tab.visit("Look")
    tile.dblclick(delay=50)
    assert tab.selected() == [name]
    tab.visit("Review")
    tab.page.go_back()
    expect(tab.tile(name)).to_have_attribute("aria-selected", "true")


def test_the_viewer_is_large_zooms_steps_and_leaves_the_classes_in_reach(tab, table):
    tab.name_classes("a")
    tab.press("ArrowRight", "Enter")
    first, second, third, *_ = tab.shown()
    picture = tab.page.locator(".viewer .large > div")
    width = picture.bounding_box()["width"]
    assert width > 900
    tab.press("+", "Shift+ArrowRight")
    assert (picture.bounding_box()["width"], tab.large()) == (pytest.approx(2 * width, 0.01), first)
    tab.button("Next").click()
    tab.page.locator("#classes .give").click()
    assert tab.large() == third
    tab.press("ArrowLeft")
    assert tab.large() == second
    tab.wait_until_saved()
    assert labels_in(table) == {second: "a"}


def test_long_names_that_begin_alike_can_be_told_apart(open_tab, serve, images, table):
    write_labels(table, dict(zip(true_labels(images), LONG, strict=False)))
    tab = open_tab(serve(images))
    captions = tab.page.locator(".caption.given")
    assert len({caption[:20] for caption in captions.all_inner_texts()}) == len(LONG)
    assert captions.first.evaluate("(each) => each.clientHeight") > 28
    assert LONG[3] in tab.tile("across/across03.png").get_attribute("title")
    for name in tab.page.locator("#classes .give span").all():
        assert name.evaluate("(each) => each.scrollWidth <= each.parentNode.clientWidth")


@pytest.mark.parametrize("width", [640, 900])
def test_a_narrow_window_keeps_all_in_sight(width, open_tab, serve, images, table):
    write_labels(table, dict(zip(true_labels(images), LONG * 3, strict=False)), "random")
    tab = open_tab(serve(images))
    tab.page.set_viewport_size({"width": width, "height": 700})
    for view in ("Look", "Images", "Map", "Label", "Review"):
        tab.visit(view)
        tab.page.locator(".sheet, .grid").last.evaluate("(each) => each.scrollTo(0, 9999)")
        for part in (
            "#saved",
            "#classes li >> nth=0",
            "footer button >> nth=-1",
            "nav a >> nth=-1",
        ):
            expect(tab.page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == width
    assert tab.page.locator(".figures .swatch").first.bounding_box()["height"] < 80


def test_the_keyboard_alone_leads_from_nothing_to_a_classifier(open_tab, serve, images, table):
    def reach(words):
        focused = "document.activeElement.matches('a, button') && document.activeElement.innerText"
        for _ in range(60):
            tab.press("Tab")
            if str(tab.page.evaluate(focused)).startswith(words):
                return tab.press("Enter")
        return pytest.fail(f"Tab does not reach {words}.")

    tab = open_tab(serve(images), "look")
    reach("Label")
    for _ in range(6):
        tab.type(f" {tab.large().split('/')[0]}\n")
    reach("Review")
    tab.wait_for_predictions()
    reach("Save predictions")
    tab.says("#results", "Saved")
    assert len(labels_in(table)) == 6


def colours_of(tab, name):
    """The mean of each colour in its picture."""
    address = tab.tile(name).locator("img").evaluate("(each) => each.src")
    picture = Image.open(io.BytesIO(tab.page.request.get(address).body()))
    return np.asarray(picture.convert("RGB")).mean((0, 1))


@pytest.mark.parametrize("bands", [1, 5])
def test_deep_images_share_a_stretch_that_can_be_changed(bands, open_tab, serve, tmp_path):
    (folder := tmp_path / "deep").mkdir()
    rng = np.random.default_rng(0)
    levels = {"empty": 0, "faint": 800, "bright": 3000} | {f"n{i}": 1500 for i in range(20)}
    for name, level in levels.items():
        pixels = 100 + level + rng.integers(20, size=(16, 16, bands))
        pixels[:, :, 1:] = 100 + rng.integers(20, size=(16, 16, bands - 1))
        pixels[:2, :, 1:] += 2000
        options = {"photometric": "minisblack", "planarconfig": "contig"} if bands > 1 else {}
        tifffile.imwrite(folder / f"{name}.tif", pixels.squeeze().astype(np.uint16), **options)
    tifffile.imwrite(
        folder / "white.tif", np.full_like(pixels.squeeze(), 4095, np.uint16), **options
    )
    tab = open_tab(serve(folder, homelearn.train(folder, tmp_path / "run", **QUICK)))
    empty, faint, bright, white = (
        colours_of(tab, f"{name}.tif")[0] for name in ("empty", "faint", "bright", "white")
    )
    assert empty < 20 < faint < bright / 2
    assert white > 250
    tab.page.get_by_text("Contrast").click()
    tab.page.get_by_label("Brightness").fill("1")
    assert colours_of(tab, "faint.tif")[0] > 1.5 * faint
    if bands > 1:
        tab.choose("Bands", "Band 1 alone")
        assert colours_of(tab, "bright.tif").min() > 250


def test_a_tiled_picture_is_decoded_once_for_all_its_tiles(
    open_tab, serve, tmp_path, table, monkeypatch
):
    save(tmp_path / "scene" / "a.png", photographs(1, 96)[0])
    run = homelearn.train(tmp_path / "scene", tmp_path / "run", tile=16, **QUICK)
    page = serve(tmp_path / "scene", run)
    decoded, decode = [], tiles.decode
    monkeypatch.setattr(tiles, "decode", lambda *a, **k: decoded.append(a) or decode(*a, **k))
    tab = open_tab(page)
    for picture in tab.page.locator(".grid img").all():
        expect(picture).to_have_js_property("naturalWidth", 16)
    # Once more, to find the stretch.
    assert (len(tab.shown()), len(decoded)) == (36, 2)

    write_labels(table, {"a.png": "field"})
    tab.says("#facts", "36 of 36")
    tab.press("Home", "0")
    tab.says("#alerts", "has the label of its whole image")
    tab.name_classes("road")
    tab.wait_until_saved()
    assert labels_in(table) == {"a.png": "field", "a.png#x=0,y=0": "road"}
    tab.press("u")
    expect(tab.page.locator(".grid .tile")).to_have_text(["field"] * 36)
