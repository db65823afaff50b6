"""What every kind of DATA becomes: named images, with labels, splits and groups where known."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from homelearn.core.seeds import generator
from homelearn.core.stamps import listing_stamp
from homelearn.data.images.ome import image_stamp
from homelearn.data.sources.left_out import LeftOut
from homelearn.errors import HomelearnError

Split = Literal["train", "val", "test", "other"]
LabelSource = Literal["chosen", "random", "accepted"]
"""How an image came to be labelled: it was picked or drawn, or a prediction was taken over."""

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class Tile(NamedTuple):
    image_size: tuple[int, int]
    """The height and width of the image that it is cut from."""
    box: Box
    stamp: str
    """Changes when its pixels do. "" if that cannot be told without reading them."""


@dataclass(frozen=True)
class Masks:
    """The files that annotate images."""

    names: Mapping[str, Sequence[str]]
    """Those of each image that has any, by the image's name."""
    fetch: Callable[[Sequence[str]], Iterator[object]]
    """Gives what `decode` takes."""


@dataclass(frozen=True)
class Source:
    description: str
    names: Sequence[str]
    labels: Sequence[str | None]
    splits: Sequence[Split]
    fetch: Callable[[Sequence[int]], Iterator[object]]
    """Gives what `decode` takes, for rising indices."""
    files: Callable[[], Iterable[str | Path]] | None = None
    """The files that the images come from. There are none for data in memory."""
    groups: Sequence[str | None] | None = None
    label_sources: Sequence[LabelSource | None] | None = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the user's tables say besides paths and labels: by title, a cell for each image."""
    root: Path | None = None
    """Where the images are files, or tiles of them, the folder that `names` are relative to."""
    tables: Sequence[Path] = ()
    rules: Sequence[str] = ()
    """How the layout was read, in words."""
    label_rules: Sequence[str] = ()
    """Where the labels come from, in words."""
    left_out: Mapping[str, LeftOut] = field(default_factory=dict)
    """The files that are no images of the set."""
    unmatched_rows: Sequence[str] = ()
    """The rows of its tables that name none of its images."""
    label_flaw: str = ""
    """Why the labels cannot be trusted. Only what needs them fails."""
    masks: Masks | None = None
    tile_size: int = 0
    tiles: Sequence[Tile] = ()
    """One for each name, if the images were cut into tiles here."""
    cut_from: Sequence[str] = ()
    """For tiles, or their ready embeddings, the name of each one's image."""
    fetch_whole: Callable[[int], object] | None = None
    """Gives the image that a tile is cut from."""

    @classmethod
    def of_names(cls, names: Sequence[str], root: Path) -> Self:
        """Files under `root`, with nothing read from their paths."""
        return cls(
            description=str(root),
            names=names,
            labels=[None] * len(names),
            splits=["train"] * len(names),
            fetch=lambda indices: (root / names[index] for index in indices),
            root=root,
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def image_names(self) -> Sequence[str]:
        return self.cut_from or self.names

    def indices(self, split: Split) -> list[int]:
        return [index for index, name in enumerate(self.splits) if name == split]

    def labelled(self) -> list[int]:
        if self.label_flaw:
            raise HomelearnError(self.label_flaw)
        return [index for index, label in enumerate(self.labels) if label is not None]

    def without_accepted(self) -> Self:
        """With only the labels that can stand for the truth."""
        if not self.label_sources:
            return self
        pairs = zip(self.labels, self.label_sources, strict=True)
        labels = [None if source == "accepted" else label for label, source in pairs]
        return replace(self, labels=labels)

    def sampled(self, most: int) -> Self:
        """With at most this many training images, or all for 0. The rest are set aside."""
        indices = self.indices("train")
        if not 0 < most < len(indices):
            return self
        splits = list(self.splits)
        for drawn in generator(0, "training sample").permutation(len(indices))[most:]:
            splits[indices[drawn]] = "other"
        return replace(self, splits=splits)

    def inputs(self) -> list[Path]:
        """The tables and arrays that this was read from, which no output may replace."""
        files = self.files() if self.files and self.root is None else ()
        return [*map(Path, files), *self.tables]

    def image_stamps(self, indices: Sequence[int]) -> Iterable[str]:
        """Each changes when its image does, so that this need not be read. "" if there is none."""
        if self.tiles:
            return (self.tiles[index].stamp for index in indices)
        return map(image_stamp, self.fetch(indices)) if self.root else [""] * len(indices)

    def fingerprint(self) -> str:
        """Changes when any file, label, split or group does."""
        facts = (self.stamp(), self.labels, self.splits, self.groups)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def stamp(self) -> str | None:
        """Changes when any file does. None where that cannot be told without reading."""
        if self.files is None:
            return None
        return listing_stamp(self.files(), f"tiles of {self.tile_size}" if self.tiles else "")


def trainable(splits: Sequence[Split]) -> Sequence[Split]:
    """A split means something only beside a training split. Without one, all is for training."""
    return splits if "train" in splits else ["train"] * len(splits)
