"""Embedding files and exports."""

import csv
import re
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
from images import QUICK, save, stripe_array
from PIL import Image

import homelearn
from homelearn.embeddings.file_source import open_embeddings

NAMES = ["=sum.png", "a/b/deep.png", "naïve, 猫.png", "z.png"]


@pytest.fixture
def folder(tmp_path):
    for name, image in zip(NAMES, stripe_array(4, size=45), strict=True):
        save(tmp_path / "images" / name, image[:40])
    return tmp_path / "images"


def read_npz(path):
    with np.load(path, allow_pickle=False) as file:
        return file["paths"].tolist(), file["embeddings"]


def read_parquet(path):
    table = pq.read_table(path)
    return table["path"].to_pylist(), np.stack(table["embedding"].to_numpy())


def read_csv(path):
    _, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert rows[0][0] == "./=sum.png"
    return [row[0].removeprefix("./") for row in rows], np.float32([row[1:] for row in rows])


@pytest.mark.parametrize(
    ("suffix", "read"), [("npz", read_npz), ("parquet", read_parquet), ("csv", read_csv)]
)
def test_each_readable_image_gets_its_own_row(suffix, read, cli, run, folder, tmp_path):
    (folder / "broken.jpg").write_text("404")
    status, _, err = cli("embed", run.path, folder, "--out", tmp_path / "new" / f"e.{suffix}")
    assert (status, "broken.jpg" in err) == (0, True)
    paths, embeddings = read(tmp_path / "new" / f"e.{suffix}")
    assert (paths, embeddings.dtype) == (NAMES, np.float32)
    encoder = homelearn.load(run)
    assert np.array_equal(embeddings, encoder.embed([folder / name for name in NAMES]))
    assert np.array_equal(embeddings, encoder.embed([Image.open(folder / name) for name in NAMES]))
    with pytest.raises(homelearn.HomelearnError, match=r"broken\.jpg"):
        encoder.embed(folder)


@pytest.mark.parametrize("suffix", ["npz", "parquet", "csv"])
def test_embed_writes_the_labels_splits_and_groups_that_it_read(suffix, run, folder, tmp_path):
    cells = [("=a", "train", "7"), ("", "test", "007"), ("average", "val", ""), ("1", "train", "7")]
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(name, *row) for name, row in zip(NAMES, cells, strict=True)]
        csv.writer(file).writerows([("path", "label", "split", "patient"), *rows])
    # The second call may replace the first's labels, since they are copies.
    for _ in range(2):
        written = homelearn.embed(run, folder, out := tmp_path / f"e.{suffix}")
    source, embeddings = open_embeddings(out)
    assert np.array_equal(np.float32(embeddings), written.embeddings)
    assert source.labels == written.labels == ["=a", None, "average", "1"]
    assert source.splits == ["train", "test", "val", "train"]
    assert source.groups == ["7", "007", None, "7"]
    out.write_bytes(
        out.read_bytes().replace(b"average", b"revised").replace(b"v\0\0\0e", b"v\0\0\0a")
    )
    with pytest.raises(homelearn.HomelearnError, match="may hold labels"):
        homelearn.embed(run, folder, out)


def test_embed_never_replaces_its_input(cli, run, tmp_path):
    np.savez(tmp_path / "x.npz", images=stripe_array(3))
    assert cli("embed", run.path, tmp_path / "x.npz", "--out", tmp_path / "x.npz")[0] == 1
    assert "images" in np.load(tmp_path / "x.npz")


CHECK = """
import sys
assert "homelearn" not in sys.modules
for count in (1, 3, 7):
    ours = embed((sys.argv[2:] * 2)[:count])
    expected = np.tile(np.load(sys.argv[1]), (2, 1))[:count]
    assert np.abs(ours - expected).max() < 1e-4, np.abs(ours - expected).max()
"""


@pytest.mark.parametrize(
    ("encoder", "augment"), [("small", "texture"), ("resnet18", "photo"), ("test_vit", "photo")]
)
def test_the_exported_files_alone_reproduce_embed(encoder, augment, cli, folder, tmp_path):
    run = homelearn.train(
        stripe_array(12), tmp_path / "run", encoder=encoder, augment=augment, **QUICK
    )
    files, out = [str(folder / name) for name in NAMES], tmp_path / "export"
    np.save(tmp_path / "expected.npy", homelearn.load(run).embed(files))
    script = ""
    for form in ("safetensors", "onnx"):
        assert cli("export", run.path, "--out", out, "--format", form)[0] == 0
        script += (
            re.search(r"```python\n(.*?)```", (out / "README.md").read_text(), re.S)[1] + CHECK
        )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "expected.npy", *files],
        cwd=out,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    timm.models.load_checkpoint(
        timm.create_model(f"local-dir:{out}"), str(out / "model.safetensors"), strict=True
    )


def test_timms_own_transform_reproduces_embed(cli, run, folder, tmp_path):
    cli("export", run.path, "--out", tmp_path / "export")
    model = timm.create_model(f"local-dir:{tmp_path / 'export'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        theirs = model(transform(Image.open(folder / "z.png"))[None])
    np.testing.assert_allclose(theirs, homelearn.load(run).embed(folder / "z.png"), atol=1e-4)


def test_export_keeps_the_users_files(cli, run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    status, _, err = cli("export", run.path, "--out", tmp_path)
    assert (status, "would be lost" in err, (tmp_path / "README.md").read_text()) == (
        1,
        True,
        "mine",
    )
