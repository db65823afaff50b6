"""`embed`: every image's embedding."""

from pathlib import Path

from torch import nn

from homelearn.commands.loading import embedder
from homelearn.core.files import PathLike, check_output
from homelearn.core.messages import log
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.embeddings.computing import embed_all, embed_batches
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.writing import SUFFIXES, write_embeddings


def embed(
    run: PathLike,
    data: object,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    network: nn.Module | None = None,
) -> Embeddings:
    """A row for each readable image of `data`. `out` is a .npz, .parquet or .csv file."""
    source, skipped = open_source(data), Skipped(tolerated=1)
    check_output(out, SUFFIXES, source.inputs())
    trained, indices = embedder(run, device, network), range(len(source))
    if out is None:
        return embed_all([trained], source, indices, skipped)[0]
    batches = ((kept, rows) for kept, (rows,) in embed_batches([trained], source, indices, skipped))
    result = write_embeddings(Path(out), source, batches, trained.encoder.spec.width)
    log.info(f"Wrote {len(result.paths)} embeddings to {out}")
    return result
