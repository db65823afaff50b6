"""A run, as the way from data to embeddings."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from homelearn.core.messages import log
from homelearn.data.labels.options import NO_OPTIONS, TableOptions
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.computing import Embedder, fingerprinter, storing_embedder
from homelearn.embeddings.store import Store, identity_of
from homelearn.models.encoder import StoredEncoder
from homelearn.runs.folder import Run


@dataclass(frozen=True)
class Reader:
    run: Run
    device: str

    def open(self, data: object, table: TableOptions = NO_OPTIONS) -> Source:
        how = self.run.manifest().encoder.preprocessing
        if not how.tile:
            return open_source(data, table=table)
        with closing(Store(self.run.store_folder, "tiles", identity_of("boxes"))) as store:
            return open_source(data, how.tile, how.axes, store.remembered, table)

    @cached_property
    def encoder(self) -> StoredEncoder:
        return open_encoder(self.run, self.device)

    @cached_property
    def embedder(self) -> Embedder:
        return storing_embedder(self.encoder, self.run.store_folder, "trained")

    @cached_property
    def fingerprinter(self) -> Embedder:
        manifest = self.run.manifest()
        return fingerprinter(manifest.encoder.preprocessing, manifest.layout, self.run.store_folder)


def open_encoder(run: Run, device: str, initial: bool = False) -> StoredEncoder:
    encoder = run.stored_encoder(device, initial)
    if not (initial or run.is_finished):
        step = run.saved_step()
        steps = run.manifest().steps
        log.warning(f"{run} is unfinished: this is its encoder at step {step} of {steps}.")
    return encoder
