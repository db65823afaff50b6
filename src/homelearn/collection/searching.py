"""The images of a collection that are nearest to a row, by cosine."""

import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from homelearn.collection.images import Collection
from homelearn.embeddings.index_file import stored_index
from homelearn.tasks.copies import find_copies
from homelearn.tasks.index import NO_NEIGHBOUR, Index, nearest
from homelearn.tasks.unit_rows import UnitRows

MOST_EXACT_NUMBERS = 2**26
PROBED_SHARE = 0.12
FEWEST_PROBES = 8
CANDIDATES = 400
MOST_COPIES_PASSED = 20_000


class Hit(NamedTuple):
    image: int
    similarity: float


class Neighbours:
    def __init__(
        self, collection: Collection, index_file: Path | None = None, stamp: str = ""
    ) -> None:
        """`stamp` changes when the embeddings do. Without one, they are read to tell."""
        self.collection = collection
        if collection.reader:
            index_file = collection.reader.run.store_folder / "search.index"
        self._index_file = index_file
        self._stamp = stamp

    @cached_property
    def rows(self) -> UnitRows:
        """Not centred, so that a similarity is the plain cosine."""
        embeddings = self.collection.embedded.embeddings
        return UnitRows(embeddings, centre=torch.zeros(embeddings.shape[1]))

    def nearest(self, row: Tensor, count: int) -> list[Hit]:
        query = F.normalize(row[None])
        count = min(count, len(self.rows))
        if isinstance(self._searched, Tensor):
            similarities, indices = nearest(query, self._searched, count)
        elif self._searched is None:
            blocks = self.rows.blocks()
            (cosines,) = self.rows.joined([self.rows[block] @ query[0]] for block in blocks)
            similarities, indices = cosines[None].topk(count)
        else:
            probes = max(FEWEST_PROBES, int(PROBED_SHARE * self._searched.lists.nlist))
            surplus = 2 + CANDIDATES // count
            similarities, indices = self._searched.search(query, count, probes, surplus)
        hits = map(Hit, indices[0].tolist(), similarities[0].clamp(max=1).tolist())
        return [hit for hit in hits if hit.similarity > NO_NEIGHBOUR]

    def nearest_without_copies(self, row: Tensor, item: object, count: int) -> list[Hit]:
        """Neither of the query, whose image is `item`, nor of a better match."""
        reader = self.collection.reader
        wanted = 2 * count + 30
        while True:
            hits = self.nearest(row, wanted)
            indices = [hit.image for hit in hits]
            fingerprints = self.collection.fingerprints(indices)
            if reader and fingerprints is not None:
                of_query = reader.fingerprinter.read(item)
                fingerprints = np.concatenate([of_query[None], fingerprints])
            firsts = find_copies(torch.cat([row[None], self.rows.raw(indices)]), fingerprints)
            kept = [hit for position, hit in enumerate(hits, 1) if firsts[position] == position]
            if len(kept) >= count or len(hits) < wanted or wanted > MOST_COPIES_PASSED:
                return kept[:count]
            wanted *= 8

    @cached_property
    def _searched(self) -> Tensor | Index | None:
        if self.rows.rows.size <= MOST_EXACT_NUMBERS:
            return self.rows[:]
        # There, faiss and torch each bring their own OpenMP, and crash together.
        if sys.platform == "darwin":
            return None
        return stored_index(self.rows, self._index_file, self._stamp)
