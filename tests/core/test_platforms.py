"""What Windows, macOS and other file systems do differently, simulated."""

import errno
import os
import sys

import numpy as np
import pytest
from images import blobs, save_embeddings

import homelearn
from homelearn.collection import searching
from homelearn.core import files, stamps
from homelearn.core.devices import is_out_of_memory
from homelearn.tasks import index


@pytest.mark.parametrize("refusals", [3, 99])
def test_a_file_that_is_open_is_waited_for_or_named(refusals, tmp_path, monkeypatch):
    def replace(source, target):
        if next(attempts) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        os.rename(source, target)

    attempts = iter(range(100))
    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(files, "_PAUSES_SECONDS", [0] * 5)
    (file := tmp_path / "a.csv").write_text("old")
    if refusals < 5:
        files.write_whole(file, "new")
    else:
        with pytest.raises(PermissionError, match=r"close it there.*a\.csv'"):
            files.write_whole(file, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new" if refusals < 5 else "old"]


def test_windows_has_its_own_words_for_memory():
    assert is_out_of_memory(RuntimeError("DefaultCPUAllocator: not enough memory: you tried to"))
    assert not is_out_of_memory(RuntimeError("an illegal memory access"))


def test_files_with_one_inode_number_have_other_stamps(tmp_path, monkeypatch):
    (tmp_path / "a.png").touch()
    stat = (tmp_path / "a.png").stat()
    with monkeypatch.context() as patch:
        patch.setattr(stamps, "_SETTLED_SECONDS", -1)
        patch.setattr(os, "stat", lambda _: stat)
        found = {stamps.settled_stamp(name) for name in ("a.png", "b.png")}
    assert len(found - {""}) == 2


def test_on_macos_many_rows_are_checked_and_searched_without_faiss(tmp_path, monkeypatch):
    rows = blobs(np.arange(600) % 20)
    rows[1] = rows[0] + 0.001
    paths = save_embeddings(file := tmp_path / "rows.npz", rows)
    expected = homelearn.search(file, like=paths[5]).results
    save_embeddings(file := tmp_path / "again.npz", rows)
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setattr(searching, "sys", type(sys)("sys"))
    searching.sys.platform = "darwin"
    monkeypatch.setattr(searching, "MOST_EXACT_NUMBERS", 0)
    monkeypatch.setattr(index, "MOST_EXACT_ROWS", 0)
    assert homelearn.check(file).duplicates == [paths[:2]]
    found = homelearn.search(file, like=paths[5]).results
    assert [each["path"] for each in found[0]] == [each["path"] for each in expected[0]]
