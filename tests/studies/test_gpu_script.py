"""A tiny rehearsal of benchmarks/gpu.py."""

import json
import shutil
import time

import gpu
import pytest
from images import write_classes

from homelearn.runs.folder import Run


def test_the_plan_fits_25_minutes_in_pieces_and_a_task_waits_for_enough_time(tmp_path):
    assert (sum(gpu.PLAN.values()), max(gpu.PLAN.values()) < 9.5 * 60) == (25 * 60, True)
    with pytest.raises(gpu.OutOfTime):
        gpu.Tasks(tmp_path, tmp_path, tmp_path, time.monotonic() + 5, rehearse=False).run("losses")


@pytest.mark.filterwarnings("ignore::homelearn.CollapseWarning")
def test_every_task_runs_and_its_results_are_enough_to_go_on(cli, tmp_path, monkeypatch):
    def in_this_process(self, *arguments):
        status, out, err = cli(*arguments, "--device=cpu")
        assert status == 0, err
        return out

    monkeypatch.setattr(gpu.Tasks, "_homelearn", in_this_process)
    monkeypatch.setattr(gpu.huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    data, out, work = write_classes(tmp_path / "data", 4), tmp_path / "out", tmp_path / "work"
    command = [str(data), str(out), "--work", str(work), "--rehearse", "--tasks"]
    assert gpu.main([*command, *list(gpu.PLAN)[:-1]]) == 0
    self_all = Run(work / "self-all").settings
    shutil.rmtree(work)
    assert gpu.main([*command, *gpu.PLAN, *gpu.PAPER]) == 0

    assert sorted(run.name for run in work.iterdir()) == sorted(["order-2", *gpu.PAPER])
    control = Run(work / "order-2").settings
    assert (control.method.weight, control.loop) == (self_all.method.weight[:1], self_all.loop)
    assert {file.stem for file in out.iterdir()} == {*gpu.PLAN, *gpu.PAPER}
    assert "linear_top1" in json.loads((out / "order-2.txt").read_text().splitlines()[1])
