"""What a source holds, from its names and its files' headers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from homelearn.core.messages import track
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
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

    def blocks(self) -> Blocks:
        is_sampled = self.headers_read < self.images
        sample = f" (from {self.headers_read:,} headers)" if is_sampled else ""
        classes = [["Class", "Images"], *self.classes.items()]
        reasons: dict[str, list[str]] = {}
        for each in self.skipped:
            reasons.setdefault(each["reason"], []).append(each["path"])
        is_cut = any(len(paths) > _MOST_LISTED for paths in reasons.values())
        return [
            f"{self.images:,} images, {self.unlabelled:,} of them unlabelled, in "
            f"{len(self.classes)} classes"
            + f" and {self.groups:,} groups" * bool(self.groups)
            + ".",
            *self.rules,
            f"Splits: {_counts(self.splits)}",
            f"Bands: {self.bands}. Depth: {_counts(self.depths)}",
            f"Sizes: {_counts(self.sizes)}{sample}",
            *([classes] if self.classes else []),
            *(
                f"Left out, {len(paths):,}: {reason}: {some_of(paths, _MOST_LISTED)}"
                for reason, paths in reasons.items()
            ),
            *(["--json names every file."] if is_cut else []),
        ]


def inspect_source(source: Source, axes: Axes) -> Inspection:
    """Every file is opened. Of very many, only some are read past their first bytes."""
    stride = -(-len(source) // MOST_HEADERS)
    headers = dict[int, Header]()
    skipped = {}
    items = track(source.fetch(range(len(source))), "Reading headers", len(source))
    for index, item in enumerate(items):
        try:
            if index % stride == 0:
                (header := read_header(item, axes)).check()
                headers[index] = header
            elif is_file(item):
                with as_unreadable(), opened(item) as file:
                    format_of(file)
        except UnreadableImage as error:
            skipped[index] = str(error)

    alpha = is_alpha(_alpha_looks(source, headers, axes))
    own_bands = {index: h.bands - (alpha and h.marks_alpha) for index, h in headers.items()}
    bands = agreed_bands(list(own_bands.values())) if headers else 0
    for index, own in own_bands.items():
        if own != bands and (own, bands) != (1, 3):
            skipped[index] = f"has {own} bands, and most have {bands}"
            del headers[index]
    kept = [index for index in range(len(source)) if index not in skipped]
    labels = Counter(source.labels[index] for index in kept)
    rules = [*source.rules, *filter(None, [source.label_flaw])]
    if any(header.marks_alpha for header in headers.values()):
        finding = "is transparency" if alpha else "holds data, and is kept"
        rules.append(f"The band that the TIFF files call alpha {finding}.")
    reasons = {**source.left_out, **{source.names[index]: why for index, why in skipped.items()}}
    return Inspection(
        images=len(kept),
        unlabelled=labels[None],
        classes={name: labels[name] for name in sorted(filter(None, labels))},
        splits=dict(Counter(source.splits[index] for index in kept)),
        groups=len({source.groups[index] for index in kept} - {None}) if source.groups else 0,
        bands=bands,
        sizes=dict(Counter(f"{h.width}x{h.height}" for h in headers.values()).most_common()),
        depths=dict(Counter(header.dtype for header in headers.values()).most_common()),
        headers_read=len(headers),
        rules=rules,
        skipped=[{"path": path, "reason": reasons[path]} for path in sorted(reasons)],
    )


def summary(source: Source) -> str:
    """A few lines, from the names alone."""
    labels = Counter(source.labels)
    classes = {name: labels[name] for name in sorted(filter(None, labels))}
    lines = [
        " ".join([f"Found {len(source):,} images in {source.description}.", *source.rules]),
        f"Splits: {_counts(Counter(source.splits))}. Classes: {_counts(classes, 12) or 'none'}"
        + f"; {labels[None]:,} images are unlabelled" * bool(classes and labels[None]),
    ]
    if source.left_out:
        lines.append(f"Files left out: {_counts(Counter(source.left_out.values()))}")
    return "\n".join(lines)


def agreed_bands(bands: Sequence[int]) -> int:
    """Grey and colour images mix. Any other number of bands goes only with its like."""
    commonest = Counter(3 if own == 1 else own for own in bands).most_common(1)[0][0]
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
