"""`cluster`: the kinds of images in the data."""

from pathlib import Path
from typing import Unpack

import numpy as np
from torch import nn

from homelearn.collection.images import Collection, Given, open_collection
from homelearn.collection.sheets import sheet, write_sheet_beside
from homelearn.commands.arguments import check_count, check_output
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import path_cell, write_csv
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.errors import HomelearnError
from homelearn.reports.sheet import Gallery
from homelearn.tasks.clusters import cluster_members, find_clusters

HEADER = ["path", "cluster"]
SHOWN = 16
MOST_GALLERIES = 100


class Clusters(Result):
    """Cluster by cluster, the largest first, and in each the most typical images first."""

    paths: list[str]
    clusters: list[int]
    sizes: list[int]

    def blocks(self) -> Blocks:
        return [f"{len(self.sizes)} clusters, of {some_of(self.sizes, 30)} images."]


def cluster(
    run: Given,
    data: object = None,
    out: PathLike | None = None,
    *,
    count: int | None = None,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Clusters:
    """Group the images, in `count` clusters or as many as suit them. `out` is a CSV file."""
    collection = open_collection(run, data, device, network, TableOptions.of(table))
    check_output(out, [".csv"], collection.source.inputs(), HEADER)
    if count is not None and check_count(count) > len(collection):
        raise HomelearnError(f"--count is {count}, and there are only {len(collection)} images.")
    groups = cluster_members(*find_clusters(collection.rows, count))
    sizes = [len(group) for group in groups]
    result = Clusters(
        paths=[collection.embedded.paths[index] for group in groups for index in group],
        clusters=np.arange(len(groups)).repeat(sizes).tolist(),
        sizes=sizes,
    )
    if out is not None:
        paths = map(path_cell, result.paths)
        write_csv(Path(out), HEADER, zip(paths, result.clusters, strict=True))
        page = write_sheet_beside(Path(out), _sheet(collection, groups))
        log.info(f"Wrote {out}, and its pictures to {page}")
    return result


def _sheet(collection: Collection, groups: list[list[int]]) -> bytes:
    galleries = []
    for number, group in enumerate(groups[:MOST_GALLERIES]):
        typical = [(index, "") for index in group[:SHOWN]]
        galleries.append(Gallery(f"Cluster {number}", f"{len(group):,} images", [typical]))
    return sheet(collection, "Clusters", "The most typical images of each.", galleries)
