"""Archives, HDF5, and sequences in Python."""

import io
import shutil
import tarfile
import zipfile

import h5py
import imagecodecs
import numpy as np
import pytest
import torch
from images import stripe_array, write_classes

from homelearn import HomelearnError
from homelearn.data.images.decode import decode
from homelearn.data.sources import trees
from homelearn.data.sources.opening import open_source

IMAGES = stripe_array(6)


def contents(source):
    items = source.fetch(range(len(source)))
    return sorted(
        zip(
            source.splits,
            map(str, source.labels),
            (decode(i).samples.tobytes() for i in items),
            strict=True,
        )
    )


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_read_as_its_folder_is(kind, data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "set")
    (folder / "test" / "metadata.csv").write_text("file_name,label\ndown00.png,other\n")
    archive = shutil.make_archive(tmp_path / "all", kind, tmp_path, "set")
    assert contents(open_source(archive)) == contents(open_source(folder))


def test_webdataset_shards(tmp_path):
    for shard, places in (("set-train-000000", range(4)), ("set-val-000000", range(4, 6))):
        members = {f"{p}.png": imagecodecs.png_encode(IMAGES[p]) for p in places}
        write_tar(
            tmp_path / f"{shard}.tar", members | {f"{p}.cls": b"%d" % (p % 3) for p in places}
        )
    source = open_source(tmp_path)
    assert (source.labels, source.indices("val")) == (list("012012"), [4, 5])
    assert np.array_equal(decode(next(source.fetch([5]))).samples, IMAGES[5])


def test_a_members_path_never_leads_anywhere(tmp_path):
    write_tar(
        tmp_path / "x.tar", {"../../a.png": imagecodecs.png_encode(IMAGES[0]), "/b/._a.png": b""}
    )
    assert open_source(tmp_path / "x.tar").names == ["a.png"]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MOST_MEMBER_BYTES", "MiB"),
        ("MOST_MEMBERS", "files"),
        ("ALWAYS_ALLOWED_BYTES", "times its size"),
    ],
)
def test_an_archive_past_a_limit_is_refused(limit, message, tmp_path, monkeypatch):
    monkeypatch.setattr(trees, limit, 0)
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(10**6))
    with pytest.raises(HomelearnError, match=message):
        open_source(tmp_path / "x.zip")


@pytest.mark.parametrize("name", ["x.zip", "x.tar.gz", "x.h5"])
def test_a_damaged_container_is_named(name, tmp_path):
    (tmp_path / name).write_text("404")
    with pytest.raises(HomelearnError, match="is damaged"):
        open_source(tmp_path / name)


def test_hdf5_with_splits_and_one_hot_labels(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset(
            "train/images", data=IMAGES[:4], chunks=(3, 16, 16, 3), compression="gzip"
        )
        file["train/labels"], file["test/images"] = np.eye(3)[[0, 1, 2, 0]], IMAGES[4:]
    source = open_source(tmp_path / "x.h5")
    assert (source.labels, source.indices("test")) == ([*"0120", None, None], [4, 5])
    assert np.array_equal(list(source.fetch(range(6))), IMAGES)


def test_one_array_a_file_but_not_embeddings_beside_pictures(tmp_path):
    for place, image in enumerate(IMAGES):
        np.save(tmp_path / f"{place}.npy", image)
    assert contents(open_source(tmp_path)) == contents(open_source(IMAGES))
    assert len(open_source(write_classes(tmp_path, 3))) == 9


def test_any_sequence_of_paths_and_a_subsets_targets(data):
    paths = sorted(map(str, data.glob("test/*/*")), reverse=True)
    assert open_source(np.array(paths)).names == open_source(iter(paths)).names == paths
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(IMAGES))
    dataset.targets = torch.arange(6)
    assert open_source(torch.utils.data.Subset(dataset, [4, 1])).labels == ["4", "1"]
