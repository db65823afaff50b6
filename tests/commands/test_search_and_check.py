import json

import numpy as np
import pytest
from images import blobs, photographs, read_rows, save, save_embeddings, stripe_array, write_classes
from PIL import Image

import homelearn
from homelearn import HomelearnError
from homelearn.collection import searching
from homelearn.commands.searching import _of_file
from homelearn.data import array_files
from homelearn.tasks import index
from homelearn.tasks.unit_rows import UnitRows


def by_cosine(rows, place, count):
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.argsort(-units @ units[place])[:count].tolist()


def test_search_is_exact_for_queries_inside_and_outside(cli, run, data, tmp_path):
    embedded = homelearn.embed(run, data)
    inside, outside = embedded.paths[5], save(tmp_path / "q.png", stripe_array(3, seed=9)[2])
    flags = ["--like", inside, outside, "--count", 4, "--json", "--out", tmp_path / "s.html"]
    first, second = json.loads(cli("search", run, data, *flags)[1])["results"]
    assert [m["path"] for m in first] == [
        embedded.paths[p] for p in by_cosine(embedded.embeddings, 5, 4)
    ]
    assert all("down/" in match["path"] for match in second)
    assert (tmp_path / "s.html").read_text().count("<img") == 10
    assert (
        homelearn.search(embedded, like=inside, count=4).results[0][1]["path"] == first[1]["path"]
    )
    (tmp_path / "q.png").write_text("404")
    assert "Cannot read the query" in cli("search", run, data, "--like", outside)[2]
    assert "is no file" in cli("search", run, data, "--like", "gone.png")[2]


def test_copies_can_be_left_out_however_many_they_are(run):
    pictures = photographs(12)
    images = [*pictures, pictures[1][:, ::-1], *[pictures[0]] * 80]
    found = homelearn.search(run, images, like=pictures[0], count=20, copies=False).results[0]
    assert sorted(int(match["path"]) % 11 for match in found) == list(range(11))


def test_a_large_file_gets_an_index_that_is_never_stale(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(searching, "MOST_EXACT_NUMBERS", 1000)
    caplog.set_level("INFO", "homelearn")
    file, stored = tmp_path / "e.npz", tmp_path / ".e.npz.homelearn-index"

    def builds(rows):
        _of_file.cache_clear()
        caplog.clear()
        found = homelearn.search(file, like=["7.png"]).results[0]
        assert [match["path"] for match in found] == [f"{p}.png" for p in by_cosine(rows, 7, 10)]
        return "Building an index" in caplog.text

    save_embeddings(file, rows := blobs(np.arange(3000) % 30, features=35))
    assert (builds(rows), builds(rows)) == (True, False)
    stored.write_bytes(stored.read_bytes()[:-9])
    assert builds(rows)
    save_embeddings(file, rows := rows[::-1].copy())
    assert builds(rows)


@pytest.mark.parametrize("places", [7, -1, slice(4090, 5000), [4999, 0, 7, 7], [[3, -1], [900, 2]]])
def test_a_large_mapped_file_is_read_by_region(places, tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", table := blobs(np.arange(5000) % 50, features=16))
    monkeypatch.setattr(array_files, "_MOST_MAPPED_BYTES", 10_000)
    rows = UnitRows(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert np.array_equal(rows.raw(places), table[places])
    assert np.array_equal(rows.joined([rows.raw(block)] for block in rows.blocks())[0], table)


def test_the_graph_of_many_rows_is_nearly_the_exact_one(monkeypatch):
    rows = UnitRows(blobs(np.arange(3000) % 50, features=16, spread=0.5))
    exact = index.neighbour_graph(rows, 5)[1]
    monkeypatch.setattr(index, "MOST_EXACT_ROWS", 0)
    assert (index.neighbour_graph(rows, 10)[1][:, :, None] == exact[:, None]).any(
        1
    ).float().mean() > 0.85


def test_check_finds_each_kind_and_changes_no_file(cli, run, tmp_path):
    root, out = write_classes(tmp_path / "data" / "train", 14, seed=6).parent, tmp_path / "out"
    write_classes(root / "test", 2, seed=7)
    (root / "train/down/down03.png").rename(root / "train/across/=wrong.png")
    save(
        root / "test/checks/leak.png",
        np.asarray(Image.open(root / "train/checks/checks01.png"))[:, ::-1],
    )
    save(root / "train/blank.png", np.full((16, 16, 3), 9, np.uint8))
    (root / "train/cut.png").write_bytes(b"")
    before = {file: file.read_bytes() for file in root.rglob("*.png")}

    found = json.loads(cli("check", run, root, "--out", out, "--json")[1])
    assert (
        found["duplicates"]
        == found["leaks"]
        == [["test/checks/leak.png", "train/checks/checks01.png"]]
    )
    assert (found["odd"][0], found["unreadable"]) == ("train/blank.png", ["train/cut.png"])
    assert found["suspect_labels"] == [
        {"path": "train/across/=wrong.png", "label": "across", "suggested": "down"}
    ]
    assert [row["split"] for row in read_rows(out / "leaks.csv")] == ["test", "train"]
    assert {file: file.read_bytes() for file in root.rglob("*.png")} == before
    assert cli("check", run, root, "--out", out)[0] == 0
    (out / "odd.csv").write_text("my notes")
    assert "would be lost" in cli("check", run, root, "--out", out)[2]


@pytest.mark.parametrize("count", [1, 2, 10_000])
def test_copies_of_one_image_are_one_group(count, tmp_path):
    save_embeddings(file := tmp_path / "e.npz", np.ones((count, 8), np.float32))
    assert [len(group) for group in homelearn.check(file).duplicates] == [count] * (count > 1)
    assert homelearn.cluster(file).sizes == [count]


@pytest.mark.parametrize("coder", ["home", "pm"])
def test_codes_are_balanced_shared_by_similar_images_and_stay_comparable(coder, cli, own, tmp_path):
    np.save(images := tmp_path / "x.npy", stripe_array(150))
    assert (
        cli("embed", own, images, "--bits", 16, "--coder", coder, "--out", tmp_path / "c.npz")[0]
        == 0
    )
    codes = np.load(tmp_path / "c.npz")["codes"]
    bits = np.unpackbits(codes, axis=1)
    assert (codes.shape, np.abs(bits.mean(0) - 0.5).max() < 0.02) == ((150, 2), True)
    nearest = ((bits[:, None] != bits).sum(2) + 99 * np.eye(150)).argmin(1)
    assert (nearest % 3 == np.arange(150) % 3).mean() > 0.9
    assert (tmp_path / "c.html").read_text().count("Bit ") == 16
    assert np.array_equal(
        homelearn.embed(own, stripe_array(5), bits=16, coder=coder).codes, codes[:5]
    )


@pytest.mark.parametrize(("bits", "message"), [(12, "multiple of 8"), (64, "128 different images")])
def test_bits_that_cannot_be_filled_are_refused(bits, message, own):
    with pytest.raises(HomelearnError, match=message):
        homelearn.embed(own, stripe_array(40).repeat(9, 0), bits=bits)
