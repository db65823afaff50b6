"""What a source holds, from its names and its files' headers."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from homelearn.core.messages import track
from homelearn.core.results import Blocks, Result
from homelearn.core.text import counted, some_of
from homelearn.data.images.decode import (
    as_unreadable,
    decode,
    format_of,
    is_file,
    opened,
    read_header,
)
from homelearn.data.images.raster import Header, UnreadableImage
from homelearn.data.options import Axes
from homelearn.data.sources.left_out import LeftOut, Reason
from homelearn.data.sources.source import Source

MOST_HEADERS = 10_000
_FILES_JUDGED_FOR_ALPHA = 32
_MOST_LISTED = 40


class Inspection(Result):
    images: int
    unlabelled: int
    classes: dict[str, int]
    splits: dict[str, int]
    groups: int
    bands: int
    """Those that an encoder would take."""
    sizes: dict[str, int]
    """From "width x height" to a count, the commonest first."""
    depths: dict[str, int]
    headers_read: int
    rules: list[str]
    skipped: list[dict[str, str]]
    """Every file that is left out, with its `path` and the `reason`."""
    unmatched_rows: list[str]
    """Every row of a label table that names no image."""

    def blocks(self) -> Blocks:
        groups = f" and {self.groups:,} groups" if self.groups else ""
        sample = f" (from {self.headers_read:,} headers)" if self.headers_read < self.images else ""
        blocks: Blocks = [
            f"{self.images:,} images, {self.unlabelled:,} of them unlabelled, in "
            f"{len(self.classes)} classes{groups}.",
            *self.rules,
            f"Splits: {_counts(self.splits)}",
            f"Bands: {self.bands}. Depth: {_counts(self.depths)}",
            f"Sizes: {_counts(self.sizes)}{sample}",
        ]
        if self.classes:
            blocks.append([["Class", "Images"], *self.classes.items()])
        listed = defaultdict(list)
        for file in self.skipped:
            listed[file["reason"]].append(file["path"])
        if self.unmatched_rows:
            listed["a row that names no image"] = self.unmatched_rows
        for reason, names in listed.items():
            blocks.append(f"Left out, {len(names):,}: {reason}: {some_of(names, _MOST_LISTED)}")
        if any(len(names) > _MOST_LISTED for names in listed.values()):
            blocks.append("--json names every one.")
        return blocks


def inspect_source(source: Source, axes: Axes) -> Inspection:
    headers, skipped = _read_headers(source, axes)
    alpha = is_alpha(_alpha_looks(source, headers, axes))
    bands = {
        index: header.bands - 1 if alpha and header.marks_alpha else header.bands
        for index, header in headers.items()
    }
    agreed = agreed_bands(list(bands.values())) if headers else 0
    for index, count in bands.items():
        if count != agreed and (count, agreed) != (1, 3):
            detail = f"has {count} bands, and most have {agreed}"
            skipped[index] = LeftOut(Reason.OTHER_BANDS, detail)
            del headers[index]

    rules = [*source.rules, *source.label_rules]
    if source.label_flaw:
        rules.append(source.label_flaw)
    if source.masks:
        rules.append(f"Masks belong to {counted(len(source.masks.names), 'image')}.")
    if any(header.marks_alpha for header in headers.values()):
        finding = "is transparency" if alpha else "holds data, and is kept"
        rules.append(f"The band that the TIFF files call alpha {finding}.")

    kept = [index for index in range(len(source)) if index not in skipped]
    labels = Counter(source.labels[index] for index in kept)
    groups = {source.groups[index] for index in kept} if source.groups else set()
    sizes = Counter(f"{header.width}x{header.height}" for header in headers.values())
    left_out = {**source.left_out, **{source.names[index]: why for index, why in skipped.items()}}
    return Inspection(
        images=len(kept),
        unlabelled=labels[None],
        classes=_classes(labels),
        splits=dict(Counter(source.splits[index] for index in kept)),
        groups=len(groups - {None}),
        bands=agreed,
        sizes=dict(sizes.most_common()),
        depths=dict(Counter(header.dtype for header in headers.values()).most_common()),
        headers_read=len(headers),
        rules=rules,
        skipped=[{"path": path, "reason": str(left_out[path])} for path in sorted(left_out)],
        unmatched_rows=list(source.unmatched_rows),
    )


def _read_headers(source: Source, axes: Axes) -> tuple[dict[int, Header], dict[int, LeftOut]]:
    """Every file is opened. Of very many, only some are read past their first bytes."""
    stride = math.ceil(len(source) / MOST_HEADERS)
    headers = {}
    unreadable = {}
    items = track(source.fetch(range(len(source))), "Reading headers", len(source))
    for index, item in enumerate(items):
        try:
            if index % stride == 0:
                header = read_header(item, axes)
                header.check()
                headers[index] = header
            elif is_file(item):
                with as_unreadable(), opened(item) as file:
                    format_of(file)
        except UnreadableImage as error:
            unreadable[index] = LeftOut(Reason.UNREADABLE, str(error))
    return headers, unreadable


def summary(source: Source) -> str:
    """A few lines, from the names alone."""
    labels = Counter(source.labels)
    classes = _classes(labels)
    heading = f"Found {len(source):,} images in {source.description}."
    unlabelled = f"; {labels[None]:,} images are unlabelled" if classes and labels[None] else ""
    lines = [
        " ".join([heading, *source.rules, *source.label_rules]),
        f"Splits: {_counts(Counter(source.splits))}. "
        f"Classes: {_counts(classes, 12) or 'none'}{unlabelled}",
    ]
    if source.left_out:
        lines.append(f"Files left out: {_counts(Counter(source.left_out.values()))}")
    return "\n".join(lines)


def _classes(labels: Counter[str | None]) -> dict[str, int]:
    return {name: labels[name] for name in sorted(filter(None, labels))}


def agreed_bands(bands: Sequence[int]) -> int:
    """Grey and colour images mix. Any other number of bands goes only with its like."""
    commonest = Counter(3 if count == 1 else count for count in bands).most_common(1)[0][0]
    return commonest if commonest in bands else 1


def is_alpha(looks_transparent: Sequence[bool | None]) -> bool:
    """For a whole set, from each file's looks. Files that call no band alpha have None."""
    votes = Counter(looks_transparent)
    return bool(votes[True] + votes[False]) and votes[True] + votes[None] >= votes[False]


def _alpha_looks(source: Source, headers: dict[int, Header], axes: Axes) -> list[bool | None]:
    judged = list(headers)[:: 1 + len(headers) // _FILES_JUDGED_FOR_ALPHA]
    marked = [index for index in judged if headers[index].marks_alpha]
    looks: list[bool | None] = [None] * (len(judged) - len(marked))
    for item in source.fetch(marked):
        with suppress(UnreadableImage):
            looks.append(decode(item, axes=axes).looks_transparent())
    return looks


def _counts(counts: Mapping[Any, int], most: int = 5) -> str:
    return some_of([f"{name} ({count:,})" for name, count in counts.items()], most)
