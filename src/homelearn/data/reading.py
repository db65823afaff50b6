"""Decoding many images in parallel, in order, with bounded memory, and naming the failures."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

from homelearn.core.messages import log, track
from homelearn.core.text import printable
from homelearn.data.images.raster import Raster, UnreadableImage
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError

MOST_UNREADABLE = 0.1
_IMAGES_A_TASK = 16
_BYTES_A_TASK = 2**23
_MOST_THREADS = 16
_MOST_THREADS_IF_LARGE = 3


@dataclass
class Skipped:
    """The images that could not be read. More than a share `tolerated` of them is an error."""

    tolerated: float = MOST_UNREADABLE
    reasons: dict[str, str] = field(default_factory=dict)
    total: int = 0

    def expect(self, total: int) -> None:
        self.total = self.total or total

    def add(self, name: str, reason: str) -> None:
        if not self.tolerated:
            raise HomelearnError(f"Cannot read image {printable(name)}: {reason}")
        self.reasons[name] = reason
        log.warning(f"Skipped {printable(name)}: {printable(reason)}")
        if len(self.reasons) == self.total:
            raise HomelearnError(
                f"None of the {self.total} images can be read: {printable(reason)}"
            )
        if len(self.reasons) > self.tolerated * self.total:
            raise HomelearnError(
                f"More than a tenth of the {self.total} images are unreadable. Repair or remove "
                f"the files named above. The last is {printable(name)}: {printable(reason)}"
            )


def attempt_each[T](
    source: Source,
    indices: Sequence[int],
    work: Callable[[object], T],
    are_large: bool = False,
) -> Iterator[tuple[int, T | UnreadableImage]]:
    """Where the results `are_large`, only a few are kept in waiting."""

    def attempt(items: list[object]) -> list[T | UnreadableImage]:
        results: list[T | UnreadableImage] = []
        for item in items:
            try:
                results.append(work(item))
            except UnreadableImage as error:
                # A fresh error holds no traceback, and so none of the decoder's buffers.
                results.append(UnreadableImage(str(error)))
        return results

    def in_order() -> Iterator[T | UnreadableImage]:
        threads = min(_MOST_THREADS_IF_LARGE if are_large else _MOST_THREADS, os.cpu_count() or 1)
        items = source.fetch(indices)
        pending: deque[Future[list[T | UnreadableImage]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            while chunk := _chunk(items, 1 if are_large else _IMAGES_A_TASK):
                pending.append(pool.submit(attempt, chunk))
                if len(pending) > 2 * threads:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    return zip(indices, in_order(), strict=True)


def _chunk(items: Iterator[object], most: int) -> list[object]:
    chunk = []
    size = 0
    for item in islice(items, most):
        chunk.append(item)
        held = item.samples if isinstance(item, Raster) else item
        size += len(held) if isinstance(held, bytes) else getattr(held, "nbytes", 0)
        if size > _BYTES_A_TASK:
            break
    return chunk


def read_each[T](
    source: Source,
    indices: Sequence[int],
    work: Callable[[object], T],
    skipped: Skipped,
    are_large: bool = False,
) -> Iterator[tuple[int, T]]:
    """`work` on each readable image, beside its index, so that no row can slip."""
    skipped.expect(len(indices))
    attempts = attempt_each(source, indices, work, are_large)
    for index, result in track(attempts, "Reading", len(indices)):
        if isinstance(result, UnreadableImage):
            skipped.add(source.names[index], str(result))
        else:
            yield index, result
    if skipped.reasons:
        log.warning(f"Skipped {len(skipped.reasons)} of {skipped.total} images as unreadable.")


def read_batches[T](
    source: Source, indices: Sequence[int], work: Callable[[object], T], skipped: Skipped, size: int
) -> Iterator[tuple[list[int], list[T]]]:
    results = read_each(source, indices, work, skipped)
    while batch := list(islice(results, size)):
        yield [index for index, _ in batch], [result for _, result in batch]
