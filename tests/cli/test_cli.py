import subprocess
import sys

import pytest
import torch
from images import QUICK_FLAGS

from homelearn.settings.sections import OPTIONS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train {tmp}/missing --out {tmp}/run", "missing does not exist"),
        ("train {tmp}/empty --out {tmp}/run", "holds no images"),
        ("train {tmp}/file --out {tmp}/run", "not a folder of images"),
        ("train {data} --out {tmp}/file", "Not a folder"),
        ("train {data} --out {tmp}/file/run", "Not a directory"),
        ("train {data}", "--out"),
        ("train {data} --out {tmp}/run --epoch 3", "--epoch"),
        ("train {data} --out {tmp}/run --epochs many", "--epochs cannot be 'many'"),
        ("train {data} --out {tmp}/run --batch-size 1", ">= 2"),
        ("train {data} --out {tmp}/run --method hom", "barlow-twins"),
        ("train {data} --out {tmp}/run --encoder resnet81", "resnet18"),
        ("train {data} --out {tmp}/run --encoder resnet18.nope", "nope"),
        ("train {data} --out {tmp}/run --encoder small --pretrained", "timm encoder"),
        ("train {data} --out {tmp}/run --max-time soon", "not a duration"),
        ("train {data} --out {tmp}/run --device tpu", "--device"),
        ("train {data} --out {tmp}/run --device cuda:99", "not available"),
        ("train {data} --out {tmp}/run --recipe slow", "paper-cifar10"),
        ("train {data} --out {tmp}/run --config {tmp}/none.toml", "none.toml"),
        ("train {data} --out {tmp}/run --queue-size 8", "does not apply"),
        ("train {data} --out {tmp}/run --no-pretrained --weight 1 2 3", "one for each"),
        ("train {data} --out {tmp}/run --no-pretrained --orders 2 9 --head 8", "Order 9"),
        ("train {data} --out {tmp}/run --no-pretrained --moments cross --views 2", "--views 3"),
        ("train {data} --out {tmp}/run --method home-t3-o3-cross --views 2", "fixes --views"),
        ("train {data} --out {tmp}/run --init {tmp}/empty", "not a run folder"),
        ("train {data} --out {tmp}/run --no-pretrained --adapt last", "needs a pretrained"),
        ("eval {tmp}/missing {data}", "does not exist"),
        ("embed {run} {data} --out {tmp}/e.txt", ".parquet"),
        ("predict {run} {data} --labelled {data}/train/down --out {tmp}/p.csv", "holds no labels"),
        ("audit {tmp}/file", ".npy"),
        ("report {tmp}/empty", "not a run folder"),
        ("compare {data} --out {tmp}/c --methods home --queue-size 8", "none of these"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, cli, data, run, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("text")
    places = {"tmp": tmp_path, "data": data, "run": run.path}
    status, out, err = cli(*(word.format(**places) for word in arguments.split()))
    assert status not in (0, None)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_running_out_of_memory_is_explained(cli, data, tmp_path, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("homelearn.training.trainer.Trainer.advance", exhausted)
    assert "--batch-size 24" in cli("train", data, "--out", tmp_path, "--no-pretrained")[2]
    monkeypatch.undo()
    assert cli("train", data, "--out", tmp_path, *QUICK_FLAGS)[0] == 0


def test_help_does_not_load_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "homelearn", "train", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--max-time" in done.stdout
    assert "torch" not in done.stderr


def test_the_demo_beats_raw_pixels_with_five_labels(cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path)
    (line,) = [line for line in out.splitlines() if line.startswith("5 labels")]
    trained, _, pixels = map(float, line.split()[-3:])
    assert status == 0
    assert trained >= pixels + 8
    assert "<h1>It learned</h1>" in (tmp_path / "report.html").read_text()


def test_the_short_help_fits_a_screen_and_the_long_one_has_every_option(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    short, long = (cli("train", flag)[1] for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 28
    assert all(option.flag in long for option in OPTIONS.values())
    assert "(fitted to the optimiser; from scratch, 0.03)" in " ".join(long.split())
    assert long.isascii()
