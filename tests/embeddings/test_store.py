import sqlite3

import numpy as np
import pytest
from images import QUICK, save, stripe_array, write_classes

import homelearn
from homelearn.embeddings import computing
from homelearn.embeddings.store import Store
from homelearn.models.encoder import Encoder


@pytest.fixture
def passes(monkeypatch):
    """Gives how many images went through a backbone with weights since it was last called."""
    counts, infer = [], Encoder.infer

    def counting(self, images):
        counts.append(len(images) * bool(self.weights()))
        return infer(self, images)

    monkeypatch.setattr(Encoder, "infer", counting)
    return lambda: sum(counts.pop() for _ in range(len(counts)))


def test_an_image_goes_through_once_whichever_command_asks(own, passes, tmp_path):
    root = write_classes(tmp_path / "data", 6)
    first = homelearn.embed(own, root).embeddings
    assert passes() == 18
    homelearn.evaluate(own, root)
    assert passes() == 18, "Only the baseline is new."
    homelearn.evaluate(own, root)
    assert np.array_equal(homelearn.embed(own, root.rename(tmp_path / "moved")).embeddings, first)
    assert passes() == 0

    save(tmp_path / "moved" / "down" / "down00.png", stripe_array(1, seed=7)[0])
    save(tmp_path / "moved" / "new.png", stripe_array(1, seed=8)[0])
    again = homelearn.embed(own, tmp_path / "moved").embeddings
    assert passes() == 2
    np.testing.assert_allclose(again, homelearn.load(own).embed(tmp_path / "moved"), atol=1e-4)


def test_stored_rows_need_no_encoder(own, tmp_path, monkeypatch):
    first = homelearn.embed(own, root := write_classes(tmp_path / "data", 6)).embeddings
    monkeypatch.delattr(Encoder, "load_weights")
    assert np.array_equal(homelearn.embed(own, root, tmp_path / "e.npz").embeddings, first)
    assert len(homelearn.cluster(own, root, count=3).paths) == 18


def test_rows_of_earlier_weights_are_never_used(tmp_path):
    images = stripe_array(24)
    run = homelearn.train(images, tmp_path, max_time=0, **QUICK)
    homelearn.embed(run, images)
    homelearn.train(images, run, **QUICK)
    assert np.array_equal(
        homelearn.embed(run, images).embeddings, homelearn.load(run).embed(images)
    )
    assert len(list(run.store_folder.iterdir())) == 1


@pytest.mark.parametrize("harm", ["truncated", "overwritten", "one row"])
def test_a_damaged_store_is_rebuilt(harm, own, passes, caplog):
    images = stripe_array(30)
    expected = homelearn.embed(own, images).embeddings
    (file,) = own.store_folder.iterdir()
    content, row = file.read_bytes(), expected[3].tobytes()[:64]
    harmed = {
        "truncated": content[:70_000],
        "overwritten": b"x" * 999,
        "one row": content.replace(row, bytes(64)),
    }
    file.write_bytes(harmed[harm])
    np.testing.assert_allclose(homelearn.embed(own, images).embeddings, expected, atol=1e-4)
    assert ("is damaged" in caplog.text) == (harm != "one row")
    passes()
    homelearn.embed(own, images)
    assert passes() == 0


@pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 1"])
def test_a_read_only_run_and_a_full_disk_cost_only_time(pragma, own, caplog, monkeypatch):
    connect = Store._connect

    def limited(self):
        connect(self)
        self._database.execute(f"PRAGMA {pragma}")

    monkeypatch.setattr(Store, "_connect", limited)
    images = stripe_array(30)
    assert np.array_equal(
        homelearn.embed(own, images).embeddings, homelearn.load(own).embed(images)
    )
    assert caplog.text.count("cannot be stored") == 1
    assert sqlite3.connect(*own.store_folder.iterdir()).execute(
        "PRAGMA quick_check"
    ).fetchone() == ("ok",)


def test_a_settled_file_is_not_read_again_until_it_changes(own, tmp_path, monkeypatch):
    monkeypatch.setattr("homelearn.core.stamps._SETTLED_SECONDS", -1)
    root, read = write_classes(tmp_path / "data", 4), []
    first = homelearn.embed(own, root).embeddings
    key = computing.content_key
    monkeypatch.setattr(computing, "content_key", lambda *given: read.append(given) or key(*given))
    save(root / "checks" / "checks00.png", stripe_array(1, size=20)[0])
    changed = (homelearn.embed(own, root).embeddings != first).any(1)
    assert (len(read), changed.nonzero()[0].tolist()) == (1, [4])
