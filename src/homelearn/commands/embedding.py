"""`embed`: every image's embedding, or its binary code."""

from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from torch import nn

from homelearn.collection.images import Collection
from homelearn.collection.reader import Reader
from homelearn.commands.arguments import check_output
from homelearn.commands.coding import Codes, encode
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.ranks import Ranks
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.reading import Skipped
from homelearn.embeddings.computing import collected, shared_batches
from homelearn.embeddings.rows import Embeddings
from homelearn.embeddings.writing import SUFFIXES, write_embeddings
from homelearn.runs.folder import Run
from homelearn.training.hardware import claim


def embed(
    run: PathLike,
    data: object,
    out: PathLike | None = None,
    *,
    bits: int | None = None,
    coder: str = "home",
    device: str = "auto",
    network: nn.Module | None = None,
    distributed: bool = False,
    **table: Unpack[TableKeywords],
) -> Embeddings | Codes:
    """A row for each readable image of `data`. `out` is a .npz, .parquet or .csv file.

    With `bits`, the rows are binary codes, from the `coder` "home" or "pm", and `out` is a .npz.
    With `distributed`, every process of torchrun makes this call, and they share the images.
    """
    reader = Reader(Run(run, network), device)
    source = reader.open(data, TableOptions.of(table))
    check_output(out, SUFFIXES if bits is None else [".npz"], source.inputs())
    if bits is not None:
        return encode(Collection(source, reader), bits, coder, out)
    with claim(device) if distributed else nullcontext() as hardware:
        ranks = hardware.ranks if hardware else Ranks()
        embedder = reader.embedder
        batches = shared_batches(embedder, source, ranks, Skipped(tolerated=1))
        if out is None or not ranks.is_first:
            return collected(batches, source, len(source), embedder.row_type)
        result = write_embeddings(Path(out), source, batches, reader.encoder.spec.width)
    log.info(f"Wrote {len(result.paths)} embeddings to {out}")
    return result
