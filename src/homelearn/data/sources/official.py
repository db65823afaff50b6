"""The official CIFAR-10, CIFAR-100 and MNIST files."""

import gzip
import io
import pickle
import re
import struct
import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from homelearn.data.images.decode import opened
from homelearn.data.images.raster import Pixels
from homelearn.data.sources.arrays import Part, parts_source
from homelearn.data.sources.source import Source, Split
from homelearn.data.sources.trees import Tree
from homelearn.errors import HomelearnError, explained

_CIFAR_BYTES = 3 * 32 * 32
_CIFAR_FILE = re.compile(
    r"(?P<train>data_batch_\d|train)(\.bin)?|(?P<test>test_batch|test)(\.bin)?"
    r"|batches\.meta(\.txt)?|meta|fine_label_names\.txt"
)
_IDX_IMAGES = re.compile(r"(train|t10k|test)-images[-.]idx3-ubyte(\.gz)?$")


def official_source(tree: Tree) -> Source | None:
    """The data set among the tree's files, if they hold one."""
    root = tree.path
    idx = [name for name in tree.names if _IDX_IMAGES.search(name) and not tree.archives]
    cifar = [name for name in tree.names if _CIFAR_FILE.fullmatch(name.rpartition("/")[2])]
    names = {Path(name).name.removesuffix(".bin") for name in cifar}
    is_hundred = "train" in names and names & {"meta", "fine_label_names.txt"}
    cifar = cifar if "data_batch_1" in names or is_hundred else []
    folders = {Path(name).parent for name in idx + cifar}
    if not folders:
        return None
    if len(folders) > 1:
        raise HomelearnError(f"{root} holds several data sets. Name one: {root / min(folders)}.")
    paths = [root / name for name in idx or cifar]
    contents = {}
    with _damage_named(root):
        for name, item in zip(cifar, tree.items(cifar), strict=True):
            with opened(item) as file:
                contents[Path(name).name] = file.read()
        parts = _idx_parts(paths) if idx else _cifar_parts(contents)
    return parts_source(str(root), parts, tree.archives or paths)


def _damage_named(path: Path) -> AbstractContextManager[None]:
    of_content = (ValueError, LookupError, TypeError, AttributeError, pickle.UnpicklingError)
    of_packing = (EOFError, struct.error, zlib.error, gzip.BadGzipFile)
    return explained(f"{path} does not hold the official files, whole", *of_content, *of_packing)


def _idx_parts(paths: Sequence[Path]) -> list[Part]:
    # torchvision keeps each file both packed and unpacked.
    by_split: dict[Split, Path] = {"train" if "train-im" in p.name else "test": p for p in paths}
    parts = []
    for split in sorted(by_split, reverse=True):
        path = by_split[split]
        labels = path.with_name(re.sub(r"images(.)idx3", r"labels\1idx1", path.name))
        parts.append(Part(_read_idx(path), _read_idx(labels) if labels.exists() else None, split))
    return parts


def _read_idx(path: Path) -> Pixels:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = struct.unpack_from(f">{content[3]}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def _cifar_parts(contents: Mapping[str, bytes]) -> list[Part]:
    classes = dict(enumerate(_cifar_classes(contents)))
    parts = []
    splits: tuple[Split, ...] = ("train", "test")
    for split in splits:
        names = [n for n in sorted(contents) if (m := _CIFAR_FILE.fullmatch(n)) and m[split]]
        batches = [_cifar_batch(name, contents[name]) for name in names]
        if batches:
            images = np.concatenate([images for images, _ in batches]).reshape(-1, 3, 32, 32)
            labels = [classes.get(label, str(label)) for _, own in batches for label in own]
            parts.append(Part(images, labels, split))
    return parts


def _cifar_classes(contents: Mapping[str, bytes]) -> list[str]:
    for name in ("batches.meta.txt", "fine_label_names.txt"):
        if name in contents:
            return contents[name].decode().split()
    for name, key in (("batches.meta", "label_names"), ("meta", "fine_label_names")):
        if name in contents:
            names = _unpickle(contents[name])[key]
            return [each.decode() if isinstance(each, bytes) else each for each in names]
    return []


def _cifar_batch(name: str, content: bytes) -> tuple[Pixels, list[int]]:
    if name.endswith(".bin"):
        # CIFAR-100 has a coarse label before the fine one.
        label_bytes = 1 if "batch" in name else 2
        records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _CIFAR_BYTES)
        return records[:, label_bytes:], records[:, label_bytes - 1].tolist()
    batch = _unpickle(content)
    images = np.frombuffer(batch["data"].content(), np.uint8).reshape(-1, _CIFAR_BYTES)
    return images, list(batch["labels"] if "labels" in batch else batch["fine_labels"])


class _Inert:
    """Stands in for NumPy's constructors, and only keeps what it was given."""

    def __init__(self, *arguments: object) -> None:
        self.given = arguments

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.given = state

    def content(self) -> bytes | bytearray:
        return max((each for each in self.given if isinstance(each, bytes | bytearray)), key=len)


class _DataUnpickler(pickle.Unpickler):
    """Never imports or calls anything that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Inert
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"a pickle asks to run {module}.{name}, which is refused")


def _unpickle(content: bytes) -> dict[str, Any]:
    loaded = _DataUnpickler(io.BytesIO(content), encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in loaded.items()}
