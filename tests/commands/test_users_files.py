"""No command loses a file of the user's, or trusts a damaged one of its own."""

import errno
import fcntl
import os
import shutil
import signal

import numpy as np
import pytest
from images import QUICK, QUICK_FLAGS, stripe_array

import homelearn
from homelearn import HomelearnError
from homelearn.core.files import replacing, write_whole
from homelearn.core.locks import locked
from homelearn.fitting.monitor import Monitor
from homelearn.runs.folder import Run


def test_two_writers_of_one_file_each_leave_it_whole(tmp_path):
    with replacing(out := tmp_path / "out") as first, first.open("w") as file:
        file.write("first, ")
        file.flush()
        write_whole(out, "second")
        file.write("whole")
        assert out.read_text() == "second"
    assert (out.read_text(), os.listdir(tmp_path)) == ("first, whole", ["out"])


@pytest.mark.parametrize(
    "command", ["embed", "cluster", "select --count 2", "predict --labelled {data}/test"]
)
@pytest.mark.parametrize(
    "table", ["path,label\na.png,cat\n", "file;class\na.png;bête\n", "a.png,cat\n"]
)
def test_labels_are_never_overwritten(command, table, cli, run, data, tmp_path):
    (out := tmp_path / "labels.csv").write_text(table, "latin-1")
    name, *flags = command.format(data=data).split()
    assert "may hold labels" in cli(name, run, data, "--out", out, *flags)[2]
    assert out.read_text("latin-1") == table
    out.unlink()
    assert [cli(name, run, data, "--out", out, *flags)[0] for _ in range(2)] == [0, 0]


def test_labelled_arrays_are_never_overwritten(cli, run, data, tmp_path):
    np.savez(tmp_path / "x.npz", x_train=[1], y_train=[2])
    assert "may hold labels" in cli("embed", run, data, "--out", tmp_path / "x.npz")[2]


def test_a_file_that_was_not_named_is_replaced_only_if_it_is_ours_and_unchanged(
    own, data, tmp_path
):
    (tmp_path / "todo.html").write_text("mine")
    for _ in range(2):
        homelearn.select(own, data, 2, tmp_path / "todo.csv")
    assert sorted(file.name for file in tmp_path.glob("todo*.html")) == ["todo-2.html", "todo.html"]
    homelearn.report(own)
    homelearn.export(own, tmp_path / "export")
    for file in (own.report_file, tmp_path / "export" / "README.md"):
        file.write_text("mine")
    assert homelearn.report(own).path.endswith("report-2.html")
    with pytest.raises(HomelearnError, match="would be lost"):
        homelearn.export(own, tmp_path / "export")
    kept = (tmp_path / "todo.html", own.report_file, tmp_path / "export" / "README.md")
    assert {file.read_text() for file in kept} == {"mine"}


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize("harm", ["deleted", "truncated"])
def test_each_lost_file_of_a_run_is_named_or_not_needed(harm, is_finished, cli, tmp_path):
    np.savez(data := tmp_path / "x.npz", images=stripe_array(24), labels=np.arange(24) % 3)
    whole = homelearn.train(data, tmp_path / "whole", **QUICK, max_time="" if is_finished else 0)
    homelearn.evaluate(whole, data)
    for number, file in enumerate(
        f for f in whole.path.rglob("*") if f.is_file() and f.stat().st_size
    ):
        run = Run(shutil.copytree(whole, tmp_path / str(number)))
        harmed = run.path / file.relative_to(whole)
        harmed.unlink() if harm == "deleted" else os.truncate(harmed, harmed.stat().st_size // 2)
        for command in (
            ["report", run],
            ["eval", run, data, "--no-baselines"],
            ["export", run, "--out", tmp_path / f"export{number}"],
            ["train", data, "--out", run, *QUICK_FLAGS],
        ):
            status, _, err = cli(*command)
            is_named = any(part in err for part in (*file.relative_to(whole).parts, "overwritten"))
            assert status == 0 or is_named, (file, command, err)
        assert status == 0 or "cache" not in str(file), "A cache is rebuilt."
        if status and file.name != "encoder.safetensors":
            assert run.encoder_file.read_bytes() == whole.encoder_file.read_bytes()
        assert status or is_finished or file.name != "checkpoint.pt"


def test_an_interruption_is_no_success_where_the_signal_is_ignored(
    cli, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(Monitor, "observe", lambda *_: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert cli("train", data, "--out", tmp_path, *QUICK_FLAGS)[0] == 130
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_two_trainings_apart(number, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    for _ in range(2):
        with locked(tmp_path / "lock", 0, ""), pytest.raises(HomelearnError, match="Busy"):
            locked(tmp_path / "lock", 0, "Busy").__enter__()
