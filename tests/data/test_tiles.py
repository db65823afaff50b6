import numpy as np
import pytest
import tifffile
from images import QUICK, photographs, read_rows, save, stripe_array, write_classes

import homelearn
from homelearn.data.images import raster
from homelearn.data.images.decode import decode
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.opening import open_source

SCENE = photographs(1, size=150)[0, :100]
WRITERS = {
    "tiled": {"tile": (32, 48), "compression": "zlib"},
    "strips": {"rowsperstrip": 7, "compression": "lzw"},
    "plain": {"byteorder": ">"},
    "planes": {"tile": (32, 32), "planarconfig": "separate", "photometric": "rgb"},
    "pages": {"rowsperstrip": 9, "compression": "zlib", "photometric": "minisblack"},
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_tiff_past_the_limit_is_read_by_region_to_its_edges(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(raster, "MOST_PIXELS", 7000)
    scene = SCENE.astype(np.uint16)
    stored = scene.transpose(2, 0, 1) if kind in ("planes", "pages") else scene
    tifffile.imwrite(tmp_path / "a.tif", stored, **WRITERS[kind])
    source = open_source(tmp_path, tile=40)
    places = [(top, left) for top in (0, 40, 60) for left in (0, 40, 80, 110)]
    assert source.names == [f"a.tif#x={left},y={top}" for top, left in places]
    for (top, left), item in zip(places[1::2], source.fetch(range(1, 12, 2)), strict=True):
        assert np.array_equal(decode(item).samples, scene[top : top + 40, left : left + 40])


@pytest.mark.parametrize("level", [4, 243])
def test_background_is_left_out_with_a_count(level, tmp_path):
    slide = np.random.default_rng(0).normal(level, 2, (128, 256, 3)).clip(0, 255).astype(np.uint8)
    slide[:64, :128], slide[100:112, 200:212] = SCENE[:64, :128], 120
    save(tmp_path / "a.png", slide)
    found = homelearn.inspect(tmp_path, tile=64)
    assert (found.images, found.groups) == (3, 1)
    assert "5 more are empty background" in str(found)


def test_a_run_remembers_its_tiles_and_no_split_parts_a_file(tmp_path):
    for place, image in enumerate(photographs(8)):
        save(tmp_path / "data" / "ab"[place % 2] / f"{place}.png", image)
    run = homelearn.train(data := tmp_path / "data", tmp_path / "run", tile=16, **QUICK)
    scores = homelearn.evaluate(run, data, baselines=False)
    assert (scores.scored_images, scores.test_images % 9) == (72, 0)

    homelearn.select(run, data, 4, tmp_path / "todo.csv")
    rows = [f'"{row["path"]}",{n % 2}\n' for n, row in enumerate(read_rows(tmp_path / "todo.csv"))]
    for table in (tmp_path / "tiles.csv", data / "tiles.csv"):
        table.write_text("path,label\n" + "".join(rows))
        assert len(homelearn.predict(run, data, table).paths) == 68
    (tmp_path / "files.csv").write_text("path,label\na/0.png,x\nb/1.png,y\n")
    assert homelearn.predict(run, data, tmp_path / "files.csv").labelled == 18


def test_a_slide_is_read_again_only_when_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("homelearn.core.stamps._SETTLED_SECONDS", -1)
    tifffile.imwrite(slide := tmp_path / "slide.tif", SCENE, **WRITERS["tiled"])
    run = homelearn.train(slide, tmp_path / "run", tile=25, **QUICK)
    first = homelearn.embed(run, slide)
    with monkeypatch.context() as patch:
        patch.setattr("homelearn.data.sources.tiles.Picture", None)
        again = homelearn.embed(run, slide)
    assert (again.paths, again.embeddings.tolist()) == (first.paths, first.embeddings.tolist())

    tifffile.imwrite(slide, SCENE[::-1, :100], **WRITERS["tiled"])
    changed = homelearn.embed(run, slide).embeddings
    assert len(changed) == 16
    np.testing.assert_allclose(
        changed[:1], homelearn.load(run).embed([SCENE[:-26:-1, :25]]), atol=1e-4
    )


def test_a_tile_keeps_its_box_and_its_images_size_and_a_blank_image_is_named(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "scene.tif", SCENE[:40, :70])
    tifffile.imwrite(tmp_path / "blank.tif", np.zeros_like(SCENE))
    source = open_source(tmp_path, tile=50)
    assert [tile.box for tile in source.tiles] == [(0, 0, 50, 40), (20, 0, 50, 40)]
    assert {tile.image_size for tile in source.tiles} == {(40, 70)}
    assert source.cut_from == ["scene.tif"] * 2
    assert source.left_out["blank.tif"].reason is Reason.BACKGROUND
    assert "blank.tif" in caplog.text


@pytest.mark.parametrize("artefact", [4, 100])
@pytest.mark.parametrize(
    ("ground", "signal", "noise"), [(300, 900, 10), (30000, 150, 5), (3, 14, 1)]
)
def test_no_bright_artefact_turns_faint_cells_into_background(
    ground, signal, noise, artefact, tmp_path
):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:256, :256]
    cells = np.exp(-((y % 64 - 30) ** 2 + (x % 64 - 30) ** 2) / 80) * (y >= 64)
    slide = (rng.normal(ground, noise, y.shape) + signal * cells).clip(0).round()
    slide = slide.astype(np.uint8 if ground < 10 else np.uint16)
    slide[-artefact:, -artefact:] = np.iinfo(slide.dtype).max
    tifffile.imwrite(tmp_path / "a.tif", slide)
    tops = [tile.box.top for tile in open_source(tmp_path, 64).tiles]
    # The large artefact fills a tile. Where noise is much of the contrast, empty tiles stay too.
    assert sum(top >= 64 for top in tops) == (11 if artefact > 64 else 12)
    assert min(tops) == 64 or signal < 50 * noise


@pytest.mark.parametrize(("spread", "tiles"), [(10, 1), (250, 64)])
def test_beside_a_speck_noise_is_background_and_a_fine_texture_is_not(spread, tiles, tmp_path):
    slide = np.random.default_rng(0).normal(1000, spread, (512, 512)).clip(0).astype(np.uint16)
    slide[20:50, 20:50] = 65535
    tifffile.imwrite(tmp_path / "a.tif", slide)
    assert len(open_source(tmp_path, 64)) == tiles


def test_glass_is_background_through_jpeg_and_uneven_light(tmp_path):
    light = np.linspace(236, 244, 512)[:, None] + np.zeros((256, 1, 3))
    slide = np.random.default_rng(0).normal(light, 3).astype(np.uint8)
    slide[:128, :128] = SCENE[:64, :64].repeat(2, 0).repeat(2, 1)
    save(tmp_path / "a.jpg", slide, quality=70)
    assert len(open_source(tmp_path, 128)) == 1


def test_a_tiled_run_answers_for_each_image_given_and_squashes_no_query(tmp_path):
    data = write_classes(tmp_path / "data", 3, size=32)
    run = homelearn.train(data, tmp_path / "run", tile=16, **QUICK)
    homelearn.predict(run, data, data, save=tmp_path / "model")
    model, images = homelearn.load(tmp_path / "model"), stripe_array(3)
    images[1] = 255
    assert len(model.predict(images)) == len(homelearn.embed(run, images).paths) == 3
    (tmp_path / "empty.png").touch()
    with pytest.raises(homelearn.HomelearnError, match=r"empty\.png"):
        model.predict([data / "down/down00.png", tmp_path / "empty.png"])
    with pytest.raises(homelearn.HomelearnError, match="tiles of 16"):
        homelearn.search(run, data, data / "down/down00.png")
    tile = "down/down00.png#x=16,y=0"
    assert homelearn.search(run, data, tile).results[0][0]["path"] == tile
