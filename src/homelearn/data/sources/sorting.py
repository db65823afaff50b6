"""Which files of a tree are images."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from homelearn.data.images.decode import SIGNATURE_BYTES, is_picture, opened
from homelearn.data.images.ome import later_parts
from homelearn.data.sources.left_out import LeftOut, Reason
from homelearn.data.sources.masks import find_masks
from homelearn.data.sources.repeats import find_repeated
from homelearn.data.sources.trees import ARCHIVE_SUFFIX, Tree


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


IMAGE_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif png tif tiff btf svs webp bmp gif ppm pgm pbm pnm jp2 j2k avif "
    "heic heif dcm dicom"
)
# Raw camera files begin as a TIFF does, but would give only their previews.
_UNKNOWN_FORMATS = _suffixes("jxl dng cr2 nef arw exr czi nd2 lif psd")
# GDAL's overviews and masks are TIFF files too.
_NEVER_IMAGES = _suffixes(
    "txt csv tsv json jsonl xml md html pdf py yaml yml toml cls db ini npz parquet log pt ovr msk"
)


def sort_files(tree: Tree) -> tuple[list[str], dict[str, LeftOut]]:
    """The images, and the other files with the reason."""
    reasons = {}
    unknown = []
    for name in tree.names:
        lower = name.lower()
        if lower.endswith(_UNKNOWN_FORMATS):
            reasons[name] = Reason.UNKNOWN_FORMAT
        elif lower.endswith(_NEVER_IMAGES):
            reasons[name] = Reason.NOT_AN_IMAGE
        elif not lower.endswith(IMAGE_SUFFIXES):
            reasons[name] = Reason.ARCHIVE if ARCHIVE_SUFFIX.search(name) else Reason.NOT_AN_IMAGE
            unknown.append(name)
    for name, item in zip(unknown, tree.items(unknown), strict=True):
        with suppress(OSError), opened(item) as file:
            if is_picture(file.read(SIGNATURE_BYTES)):
                del reasons[name]

    # A few arrays beside pictures are embeddings or the like.
    arrays = [name for name in unknown if name.lower().endswith(".npy") and name in reasons]
    if len(arrays) > len(tree.names) - len(reasons):
        for name in arrays:
            del reasons[name]

    for reason, find in (
        (Reason.REPEATED, find_repeated),
        (Reason.PART, _later_parts),
        (Reason.MASK, find_masks),
    ):
        found = find([name for name in tree.names if name not in reasons], tree)
        reasons |= dict.fromkeys(sorted(found), reason)
    images = [name for name in tree.names if name not in reasons]
    return images, {name: LeftOut(reason) for name, reason in reasons.items()}


def _later_parts(names: Sequence[str], tree: Tree) -> set[str]:
    if tree.archives:
        return set()
    candidates = [name for name in names if ".ome." in name.lower()]
    return set(compress(candidates, later_parts(list(tree.items(candidates)))))


def left_out_for(reason: Reason, left_out: dict[str, LeftOut]) -> list[str]:
    return [name for name, cause in left_out.items() if cause.reason is reason]
