import gzip
import json
import pickle
import struct
import tarfile

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from images import save, stripe_array, write_classes

from homelearn import HomelearnError
from homelearn.data.images.decode import decode
from homelearn.data.sources.opening import open_source

IMAGES = stripe_array(6, size=32)


def pixels_of(source):
    return np.stack([decode(item).samples for item in source.fetch(range(len(source)))])


def test_hidden_and_system_files_change_nothing(tmp_path):
    root = write_classes(tmp_path / ".cache" / "data", 2)
    clean = open_source(root)
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/down/a.png", "down/._a.png"):
        save(root / name, IMAGES[0])
    (root / "down" / "Thumbs.db").write_bytes(b"x")
    cluttered = open_source(root)
    assert (cluttered.names, cluttered.labels) == (clean.names, clean.labels)
    assert len(clean) == 6


def test_links_are_followed_and_loops_end(tmp_path):
    save(tmp_path / "elsewhere" / "b.png", IMAGES[0])
    save(tmp_path / "data" / "own" / "a.png", IMAGES[0])
    (tmp_path / "data" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data" / "own" / "loop").symlink_to(tmp_path / "data")
    (tmp_path / "data" / "up").symlink_to(tmp_path)
    (tmp_path / "data" / "self").symlink_to(tmp_path / "data" / "self")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "data")
    assert open_source(tmp_path / "data").names == ["linked/b.png", "own/a.png"]


def test_a_flat_folder_has_no_labels(tmp_path):
    for index, image in enumerate(IMAGES):
        save(tmp_path / f"{index}.png", image)
    assert set(open_source(tmp_path).labels) == {None}


def test_splits_and_classes_are_found_under_a_wrapping_folder(tmp_path):
    for name in ("Train/a/deep/1.png", "Train/b/2.png", "valid/a/3.png", "extra/4.png"):
        save(tmp_path / "unpacked" / name, IMAGES[0])
    source = open_source(tmp_path)
    assert source.splits == ["train", "train", "other", "val"]
    assert source.labels == ["a", "b", None, "a"]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["cat/1.png", "train/2.png", "unlabelled/3.png"], ["cat", "train", None]),
        (["train/cat/1.png", "train/dog/2.png", "unlabeled/3.png"], ["cat", "dog", None]),
        (["test/cat/1.png", "val/dog/2.png"], ["cat", "dog"]),
    ],
)
def test_without_a_pair_of_splits_everything_is_trained_on(names, labels, tmp_path):
    for name in names:
        save(tmp_path / name, IMAGES[0])
    source = open_source(tmp_path)
    assert (source.labels, set(source.splits)) == (labels, {"train"})


@pytest.mark.parametrize("array", [IMAGES, IMAGES.transpose(0, 3, 1, 2)], ids=["last", "first"])
def test_npy(array, tmp_path):
    np.save(tmp_path / "x.npy", array)
    assert np.array_equal(pixels_of(open_source(tmp_path / "x.npy")), IMAGES)


@pytest.mark.parametrize(
    "keys", ["x_train y_train x_test y_test", "train_images train_labels test_images test_labels"]
)
def test_npz_with_splits(keys, tmp_path):
    arrays = [IMAGES[:4], [[0], [1], [-1], [1]], IMAGES[4:], [1, 0]]
    np.savez(tmp_path / "x.npz", **dict(zip(keys.split(), arrays, strict=True)))
    source = open_source(tmp_path / "x.npz")
    assert source.labels == ["0", "1", None, "1", "1", "0"]
    assert source.indices("test") == [4, 5]
    assert np.array_equal(pixels_of(source), IMAGES)


def test_a_torch_dataset():
    dataset = torch.utils.data.TensorDataset(
        torch.from_numpy(IMAGES).permute(0, 3, 1, 2), torch.arange(6)
    )
    assert np.array_equal(pixels_of(open_source(dataset)), IMAGES)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((5, 64)), "shape"),
        (IMAGES[0], "shape"),
        (np.array([{}]), "objects"),
        (IMAGES[:0], "no images"),
    ],
)
def test_an_array_that_holds_no_images_is_refused(array, message, tmp_path):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(HomelearnError, match=message):
        open_source(tmp_path / "x.npy")


def write_parquet(path, images, labels):
    cells = [{"bytes": imagecodecs.png_encode(image), "path": None} for image in images]
    info = {"info": {"features": {"label": {"names": ["cat", "dog"]}}}}
    table = pa.table({"img": cells, "label": labels}, metadata={"huggingface": json.dumps(info)})
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table, path, row_group_size=2)


def test_hugging_face_parquet(tmp_path):
    write_parquet(tmp_path / "data" / "train-00000-of-00001.parquet", IMAGES[1:], [0, 1, 0, 1, 1])
    write_parquet(tmp_path / "data" / "test-00000-of-00001.parquet", IMAGES[:1], [-1])
    source = open_source(tmp_path)
    assert source.labels == [None, "cat", "dog", "cat", "dog", "dog"]
    assert source.indices("test") == [0]
    assert np.array_equal(pixels_of(source), IMAGES)
    assert np.array_equal([decode(item).samples for item in source.fetch([2, 5])], IMAGES[[2, 5]])


def test_each_parquet_row_group_is_read_once(tmp_path, monkeypatch):
    write_parquet(tmp_path / "x.parquet", IMAGES, [0] * 6)
    read, original = [], pq.ParquetFile.iter_batches

    def counting(self, size, row_groups, columns):
        read.extend(row_groups)
        return original(self, size, row_groups, columns)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counting)
    pixels_of(open_source(tmp_path / "x.parquet"))
    assert read == [0, 1, 2]


def test_a_parquet_file_of_embeddings_does_not_hide_the_images(tmp_path):
    write_classes(tmp_path, 1)
    pq.write_table(pa.table({"path": ["a"], "embedding": [[1.0]]}), tmp_path / "e.parquet")
    assert len(open_source(tmp_path)) == 3


PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(6, -1)


def write_cifar(folder, kind, protocol=2):
    folder.mkdir()
    hundred = kind.startswith("100")
    files = ("train", "test") if hundred else ("data_batch_1", "test_batch")
    for name, rows, labels in zip(
        files, (PLANES[:4], PLANES[4:]), ([0, 1, 1, 0], [1, 0]), strict=True
    ):
        if kind.endswith("binary"):
            heads = [[9, label] if hundred else [label] for label in labels]
            (folder / f"{name}.bin").write_bytes(np.hstack([np.uint8(heads), rows]).tobytes())
        else:
            batch = {b"data": rows, b"fine_labels" if hundred else b"labels": labels}
            (folder / name).write_bytes(pickle.dumps(batch, protocol))
    if kind.endswith("binary"):
        (folder / ("fine_label_names.txt" if hundred else "batches.meta.txt")).write_text(
            "cat\ndog\n"
        )
    else:
        meta = {b"fine_label_names" if hundred else b"label_names": [b"cat", b"dog"]}
        (folder / ("meta" if hundred else "batches.meta")).write_bytes(pickle.dumps(meta, protocol))


@pytest.mark.parametrize(
    ("kind", "protocol"), [("10", 2), ("10", 5), ("100", 4), ("10 binary", 0), ("100 binary", 0)]
)
def test_official_cifar_files_unpacked_and_packed(kind, protocol, tmp_path):
    write_cifar(tmp_path / "cifar", kind, protocol)
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "cifar", "cifar")
    for path in (tmp_path, tmp_path / "cifar", tmp_path / "cifar.tar.gz"):
        source = open_source(path)
        assert source.labels == ["cat", "dog", "dog", "cat", "dog", "cat"]
        assert source.indices("test") == [4, 5]
        assert np.array_equal(pixels_of(source), IMAGES)


def test_a_pickle_never_runs_code(tmp_path):
    marker = tmp_path / "ran"

    class Toucher:
        def __reduce__(self):
            return open, (str(marker), "w")

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({b"data": Toucher()}))
    with pytest.raises(HomelearnError, match="refused"):
        open_source(tmp_path)
    assert not marker.exists()


def test_official_mnist_files(tmp_path):
    grey = IMAGES[:, :, :, 0]
    for prefix, rows in (("train", slice(4)), ("t10k", slice(4, 6))):
        images, labels = grey[rows], np.arange(6, dtype=np.uint8)[rows]
        content = struct.pack(">4I", 0x803, *images.shape) + images.tobytes()
        (tmp_path / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
        content = struct.pack(">2I", 0x801, len(labels)) + labels.tobytes()
        (tmp_path / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(content))
    source = open_source(tmp_path)
    assert source.labels == list("012345")
    assert source.indices("test") == [4, 5]
    assert np.array_equal(pixels_of(source)[:, :, :, 0], grey)
