"""The images whose files went missing, or became unreadable, while the page was open."""

import os
import threading
from collections.abc import Iterable

import numpy as np

from homelearn.collection.images import Collection
from homelearn.core.stamps import file_stamp
from homelearn.data.images.decode import decode
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.reading import attempt_each


class Missing:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._stamps: dict[int, str] = {}
        """Each file's, when it failed. With another, it may be back."""
        self._lock = threading.Lock()

    def current(self) -> tuple[int, ...]:
        with self._lock:
            self._stamps = {i: old for i, old in self._stamps.items() if old == self._stamp(i)}
            return tuple(sorted(self._stamps))

    def add(self, images: Iterable[int]) -> None:
        if self._collection.source.root is not None:
            with self._lock:
                self._stamps |= {image: self._stamp(image) for image in images}

    def search(self, decoded: Iterable[int]) -> None:
        """Among all images for files that are gone, and among `decoded` for damaged ones too."""
        collection = self._collection
        if collection.source.root is None or collection.preprocessing is None:
            return
        self.add([image for image in range(len(collection)) if not self._stamp(image)])
        axes = collection.preprocessing.axes
        indices = sorted(collection.in_source[list(decoded)].tolist())
        attempts = attempt_each(collection.source, indices, lambda item: decode(item, 1, axes))
        failed = [index for index, result in attempts if isinstance(result, UnreadableImage)]
        self.add(np.searchsorted(collection.in_source, failed).tolist())

    def _stamp(self, image: int) -> str:
        source = self._collection.source
        name = source.image_names[self._collection.embedded.indices[image]]
        try:
            return file_stamp(os.stat(os.path.join(source.root or "", name)))
        except OSError:
            return ""
