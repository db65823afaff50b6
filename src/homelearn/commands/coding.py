"""`embed --bits`: binary codes, from a coder that is fitted once and stored with the run."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from homelearn.collection.images import Collection
from homelearn.collection.sheets import sheet, write_sheet_beside
from homelearn.commands.arguments import check_count
from homelearn.core.files import PathLike, replacing, write_whole
from homelearn.core.locks import locked
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.errors import HomelearnError
from homelearn.reports.sheet import Gallery
from homelearn.runs.folder import Run
from homelearn.runs.stored import read_tensors, tensor_bytes
from homelearn.tasks.unit_rows import UnitRows, distinct_rows, sample_of

FORMAT = 1
MOST_BITS = 256
MOST_FITTED = 20_000
ROWS_A_BIT = 2
NEIGHBOURS = 20
HIDDEN_UNITS = 256
SHOWN = 8
_PATIENCE_SECONDS = 60

Coder = dict[str, torch.Tensor]


class Codes(Result):
    codes: NDArray[np.uint8]
    """(N, bits / 8), as `numpy.packbits` gives them."""
    paths: list[str]

    def blocks(self) -> Blocks:
        distinct = len(np.unique(self.codes, axis=0))
        return [f"{len(self.paths)} codes of {8 * self.codes.shape[1]} bits, {distinct} distinct."]


def encode(collection: Collection, bits: int, method: str, out: PathLike | None) -> Codes:
    assert collection.reader
    if check_count(bits, "--bits") % 8 or bits > MOST_BITS:
        raise HomelearnError(f"--bits must be a multiple of 8, up to {MOST_BITS}, not {bits}.")
    if method not in ("home", "pm"):
        raise HomelearnError(f"--coder cannot be {method!r}. Choose from home, pm.")
    coder = _stored_coder(collection.reader.run, collection, bits, method)
    rows = UnitRows(collection.embedded.embeddings, coder["centre"])
    (logits,) = rows.joined([_logits(coder, rows[block])] for block in rows.blocks())
    result = Codes(codes=np.packbits((logits > 0).numpy(), axis=1), paths=collection.embedded.paths)
    if out is not None:
        with replacing(Path(out)) as partial, partial.open("wb") as file:
            np.savez(file, codes=result.codes, paths=np.array(result.paths, dtype=str))
        page = sheet(collection, "The bits", "The images farthest on each side.", _sides(logits))
        beside = write_sheet_beside(Path(out), page)
        log.info(f"Wrote {len(result.paths)} codes to {out}, and what each bit means to {beside}")
    return result


def _stored_coder(run: Run, collection: Collection, bits: int, method: str) -> Coder:
    file = run.path / f"coder-{method}-{bits}.safetensors"
    if not run.is_finished:
        raise HomelearnError(
            f"Codes would not stay comparable while {run} trains. Finish it first."
        )
    assert collection.reader
    encoder = collection.reader.encoder.digest
    coder = _read_coder(file, encoder)
    if coder:
        return coder
    coder = _fitted(collection.rows, bits, method)
    try:
        with locked(run.path / ".coder.lock", _PATIENCE_SECONDS, f"Another command writes {file}."):
            # Another command may have been quicker, and its codes must stay valid.
            quicker = _read_coder(file, encoder)
            if quicker:
                return quicker
            if file.exists():
                log.warning(f"{file} was for earlier weights. New codes differ from its codes.")
            write_whole(file, tensor_bytes(coder, FORMAT, encoder=encoder))
    except OSError as error:
        log.warning(
            f"The coder cannot be stored in {run}, so codes of other data will differ: {error}"
        )
    return coder


def _read_coder(file: Path, encoder: str) -> Coder | None:
    """Unless it says that it was fitted on another encoder's rows."""
    stored = read_tensors(file, FORMAT) if file.exists() else None
    return stored.tensors if stored and stored.facts.get("encoder", encoder) == encoder else None


def _fitted(rows: UnitRows, bits: int, method: str) -> Coder:
    from homelearn.estimators import FactorialCode, PredictabilityMinimization

    sample = rows[sample_of(len(rows), MOST_FITTED)].numpy()
    sample = sample[distinct_rows(sample.round(4))]
    if ROWS_A_BIT * bits > len(sample):
        raise HomelearnError(
            f"{bits} bits need {ROWS_A_BIT * bits} different images to be fitted, and there are "
            f"{len(sample)}. Give fewer --bits, or more images."
        )
    log.info(f"Fitting a coder of {bits} bits to {len(sample):,} images.")
    kind = FactorialCode if method == "home" else PredictabilityMinimization
    estimator = kind(bits, n_neighbors=NEIGHBOURS, hidden_units=HIDDEN_UNITS, random_state=0)
    estimator.fit(sample)
    names = ("hidden", "output", "hidden_bias", "output_bias")
    arrays = zip(names, [*estimator.coefs_, *estimator.intercepts_], strict=True)
    weights = {name: torch.from_numpy(array).float() for name, array in arrays}
    return {"centre": rows.centre} | weights


def _logits(coder: Coder, units: torch.Tensor) -> torch.Tensor:
    hidden = (units @ coder["hidden"] + coder["hidden_bias"]).tanh()
    return hidden @ coder["output"] + coder["output_bias"]


def _sides(logits: torch.Tensor) -> list[Gallery]:
    shown = max(1, min(SHOWN, len(logits) // 2, 512 // logits.shape[1]))
    galleries = []
    for bit, column in enumerate(logits.T):
        zeros = [(index, "0") for index in column.topk(shown, largest=False).indices.tolist()]
        ones = [(index, "1") for index in column.topk(shown).indices.tolist()]
        note = f"1 in {float((column > 0).float().mean()):.0%} of the images"
        galleries.append(Gallery(f"Bit {bit}", note, [zeros, ones]))
    return galleries
