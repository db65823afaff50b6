"""`cluster`: the kinds of images in the data."""

from pathlib import Path

import numpy as np
from torch import nn

from homelearn.commands.collection import Given, check_count, open_collection
from homelearn.commands.outputs import check_output
from homelearn.commands.sheets import sheet, write_sheet_beside
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import some_of
from homelearn.data.csv_files import path_cell, write_csv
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
) -> Clusters:
    """Group the images, in `count` clusters or as many as suit them. `out` is a CSV file."""
    collection = open_collection(run, data, device, network)
    check_output(out, [".csv"], collection.source.inputs(), HEADER)
    if count is not None and check_count(count) > len(collection):
        raise HomelearnError(f"--count is {count}, and there are only {len(collection)} images.")
    groups = cluster_members(*find_clusters(collection.rows, count))
    sizes = [len(group) for group in groups]
    result = Clusters(
        paths=[collection.embedded.paths[place] for group in groups for place in group],
        clusters=np.arange(len(groups)).repeat(sizes).tolist(),
        sizes=sizes,
    )
    if out is not None:
        write_csv(
            Path(out), HEADER, zip(map(path_cell, result.paths), result.clusters, strict=True)
        )
        galleries = [
            Gallery(
                f"Cluster {number}", f"{len(group):,} images", [[(p, "") for p in group[:SHOWN]]]
            )
            for number, group in enumerate(groups[:MOST_GALLERIES])
        ]
        page = sheet(collection, "Clusters", "The most typical images of each.", galleries)
        log.info(f"Wrote {out}, and its pictures to {write_sheet_beside(Path(out), page)}")
    return result
