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

_SPLITS: tuple[Split, ...] = ("train", "test")
_CIFAR_BYTES = 3 * 32 * 32
_CIFAR_FILE = re.compile(
    r"(?P<train>data_batch_\d|train)(\.bin)?|(?P<test>test_batch|test)(\.bin)?"
    r"|batches\.meta(\.txt)?|meta|fine_label_names\.txt"
)
_IDX_IMAGES = re.compile(r"(train|t10k|test)-images[-.]idx3-ubyte(\.gz)?$")
_NUMPY_CONSTRUCTORS = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


def official_source(tree: Tree) -> Source | None:
    """The data set among the tree's files, if they hold one."""
    root = tree.path
    idx = [] if tree.archives else [name for name in tree.names if _IDX_IMAGES.search(name)]
    cifar = _cifar_files(tree.names)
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


def _cifar_files(names: Sequence[str]) -> list[str]:
    """None count unless those that mark CIFAR-10 or CIFAR-100 are among them."""
    files = [name for name in names if _CIFAR_FILE.fullmatch(name.rpartition("/")[2])]
    stems = {Path(name).name.removesuffix(".bin") for name in files}
    is_ten = "data_batch_1" in stems
    is_hundred = "train" in stems and ("meta" in stems or "fine_label_names.txt" in stems)
    return files if is_ten or is_hundred else []


def _damage_named(path: Path) -> AbstractContextManager[None]:
    of_content = (ValueError, LookupError, TypeError, AttributeError, pickle.UnpicklingError)
    of_packing = (EOFError, struct.error, zlib.error, gzip.BadGzipFile)
    return explained(f"{path} does not hold the official files, whole", *of_content, *of_packing)


def _idx_parts(paths: Sequence[Path]) -> list[Part]:
    # torchvision keeps each file both packed and unpacked.
    by_split: dict[Split, Path] = {}
    for path in paths:
        split: Split = "train" if "train-im" in path.name else "test"
        by_split[split] = path
    parts = []
    for split in _SPLITS:
        if split not in by_split:
            continue
        path = by_split[split]
        images = _read_idx(path)
        label_path = path.with_name(re.sub(r"images(.)idx3", r"labels\1idx1", path.name))
        labels = _read_idx(label_path) if label_path.exists() else None
        parts.append(Part(images, labels, split))
    return parts


def _read_idx(path: Path) -> Pixels:
    """Four bytes that end in the number of axes, then each axis's length, then the values."""
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.decompress(content)
    axes = content[3]
    shape = struct.unpack_from(f">{axes}I", content, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)


def _cifar_parts(contents: Mapping[str, bytes]) -> list[Part]:
    classes = dict(enumerate(_cifar_classes(contents)))
    parts = []
    for split in _SPLITS:
        batches = []
        labels = []
        for name in sorted(contents):
            match = _CIFAR_FILE.fullmatch(name)
            if match and match[split]:
                batch, numbers = _cifar_batch(name, contents[name])
                batches.append(batch)
                labels += [classes.get(number, str(number)) for number in numbers]
        if batches:
            images = np.concatenate(batches).reshape(-1, 3, 32, 32)
            parts.append(Part(images, labels, split))
    return parts


def _cifar_classes(contents: Mapping[str, bytes]) -> list[str]:
    for name in ("batches.meta.txt", "fine_label_names.txt"):
        if name in contents:
            return contents[name].decode().split()
    for name, key in (("batches.meta", "label_names"), ("meta", "fine_label_names")):
        if name in contents:
            return [_decoded(label) for label in _unpickle(contents[name])[key]]
    return []


def _cifar_batch(name: str, content: bytes) -> tuple[Pixels, list[int]]:
    if name.endswith(".bin"):
        # CIFAR-100 has a coarse label before the fine one.
        label_bytes = 1 if "batch" in name else 2
        records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _CIFAR_BYTES)
        return records[:, label_bytes:], records[:, label_bytes - 1].tolist()
    batch = _unpickle(content)
    images = np.frombuffer(batch["data"].content(), np.uint8).reshape(-1, _CIFAR_BYTES)
    labels = batch["labels"] if "labels" in batch else batch["fine_labels"]
    return images, list(labels)


class _Inert:
    """Stands in for NumPy's constructors, and only keeps what it was given."""

    def __init__(self, *arguments: object) -> None:
        self.given = arguments

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.given = state

    def content(self) -> bytes | bytearray:
        buffers = [argument for argument in self.given if isinstance(argument, bytes | bytearray)]
        return max(buffers, key=len)


class _DataUnpickler(pickle.Unpickler):
    """Never imports or calls anything that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in _NUMPY_CONSTRUCTORS:
            return _Inert
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"a pickle asks to run {module}.{name}, which is refused")


def _unpickle(content: bytes) -> dict[str, Any]:
    loaded = _DataUnpickler(io.BytesIO(content), encoding="bytes").load()
    return {_decoded(key): value for key, value in loaded.items()}


def _decoded(text: bytes | str) -> str:
    """The strings of a pickle from Python 2 arrive as bytes."""
    return text.decode() if isinstance(text, bytes) else text
