"""What the page shows of the images themselves, whatever their labels."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from homelearn.collection.images import Collection
from homelearn.collection.searching import Neighbours
from homelearn.core.text import printable
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.tiles import SingleTiles
from homelearn.errors import HomelearnError
from homelearn.labelling.missing import Missing
from homelearn.reports.pictures import Display
from homelearn.tasks.clusters import cluster_members, find_clusters
from homelearn.tasks.neighbours import MOST_LAID_OUT, map_of_all

SIMILAR = 200


class Overview:
    def __init__(self, collection: Collection, missing: Missing) -> None:
        self._collection = collection
        self._missing = missing
        self._neighbours = Neighbours(collection)
        self._searching = threading.Lock()
        how = collection.preprocessing
        self._tiles = SingleTiles(collection.source, how.axes) if how and how.tile else None
        self.clusters = _once(self._clusters)
        self.map = _once(self._map)

    def images(self) -> dict[str, Any]:
        names = self._collection.embedded.paths
        pictures = self._collection.pictures
        return {
            "names": [name if name.isprintable() else printable(name) for name in names],
            "bands": pictures.bands if pictures else 0,
        }

    def similar(self, image: int) -> list[int]:
        """The image itself comes first."""
        with self._searching:
            hits = self._neighbours.nearest(self._collection.rows.raw(image), SIMILAR)
        return [image, *(hit.image for hit in hits if hit.image != image)]

    def picture(self, image: int, side: int, display: Display) -> bytes:
        collection = self._collection
        index = collection.embedded.indices[image]
        if collection.pictures is None:
            raise HomelearnError("Embeddings hold no pixels.")
        try:
            tiles = self._tiles if collection.source.tiles else None
            item = tiles.fetch(index) if tiles else next(collection.source.fetch([index]))
            return collection.pictures.of(item, side, display)
        except UnreadableImage:
            self._missing.add([image])
            raise

    def _clusters(self) -> list[list[int]]:
        return cluster_members(*find_clusters(self._collection.rows, None))

    def _map(self) -> dict[str, Any]:
        x, y = map_of_all(self._collection.rows).double().numpy().round(4).T.tolist()
        return {"x": x, "y": y, "laid_out": min(len(x), MOST_LAID_OUT)}


def _once[T](work: Callable[[], T]) -> Callable[[], T]:
    """Tabs that ask together wait for one result."""
    lock = threading.Lock()
    remembered = cache(work)

    def result() -> T:
        with lock:
            return remembered()

    return result
