"""The run folder: its files, and how each is written and read. docs/training.md describes them."""

import errno
import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.config.option import as_text
from homelearn.core.devices import choose_device
from homelearn.core.files import drop_partial_files, write_whole
from homelearn.core.locks import locked
from homelearn.core.results import Blocks, Shown
from homelearn.core.seeds import seeded_torch
from homelearn.errors import HomelearnError
from homelearn.models.encoder import ADDED_PARTS, Encoder, StoredEncoder
from homelearn.runs.manifest import FORMAT, Manifest
from homelearn.runs.migration import migrate_checkpoint, migrate_findings, migrate_manifest
from homelearn.runs.stored import (
    DETECTOR_FILE,
    StoredTensors,
    check_format,
    damage_named,
    read_tensors,
    tensor_bytes,
)
from homelearn.settings.sections import Settings

SEEN_FORMAT = 1
FINDINGS_FORMAT = 2


class Run(Shown):
    """A run folder. It can stand wherever a path can. `network` is a user's own backbone."""

    def __init__(self, path: str | os.PathLike[str], network: nn.Module | None = None) -> None:
        self.path = Path(path)
        self.network = network
        self.manifest_file = self.path / "run.json"
        self.config_file = self.path / "config.toml"
        self.metrics_file = self.path / "metrics.jsonl"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.encoder_file = self.path / "encoder.safetensors"
        self.initial_file = self.path / "initial.safetensors"
        self.findings_file = self.path / "findings.json"
        self.seen_file = self.path / "seen.safetensors"
        self.report_file = self.path / "report.html"
        self.cache_folder = self.path / ".pixel-cache"
        self.views_folder = self.path / ".view-cache"
        self.adapter_inputs_file = self.views_folder / "inputs.safetensors"
        self.store_folder = self.path / ".embedding-cache"

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        manifest = self.manifest()
        return {
            "path": str(self.path),
            "finished": manifest.finished,
            "images": manifest.images,
            "step": self.saved_step(),
            "steps": manifest.steps,
            "settings": manifest.settings.to_dict(),
        }

    def blocks(self) -> Blocks:
        if not self.encoder_file.exists():
            return [f"No run in {self}"]
        facts = self.to_dict()
        heading = "Run {path}: step {step} of {steps}, on {images} images.".format_map(facts)
        settings = [f"{name}={as_text(value)}" for name, value in facts["settings"].items()]
        return [heading, "  ".join(settings)]

    @property
    def settings(self) -> Settings:
        return self.manifest().settings

    @property
    def is_finished(self) -> bool:
        return self.manifest().finished

    @property
    def has_progress(self) -> bool:
        """Whether there is anything to lose. Until then, other settings may replace the run."""
        if not self.manifest_file.exists():
            return False
        trained = self.encoder_file.exists() and self.saved_step() > 0
        has_work = self.checkpoint_file.exists() or any(self.views_folder.glob("[!.]*"))
        return self.is_finished or has_work or trained

    def manifest(self) -> Manifest:
        if not self.manifest_file.is_file():
            if (self.path / DETECTOR_FILE).exists():
                raise HomelearnError(f"{self.path} is a detector. Give it to `homelearn detect`.")
            is_there = self.path.exists()
            problem = "is not a run folder: it has no run.json" if is_there else "does not exist"
            raise HomelearnError(f"{self.path} {problem}. Give the --out of a `homelearn train`.")
        with damage_named(self.manifest_file):
            stored = json.loads(self.manifest_file.read_bytes())
            check_format(self.path, stored["format"], FORMAT)
            return Manifest.from_dict(migrate_manifest(stored))

    def write_manifest(self, manifest: Manifest) -> None:
        write_whole(self.manifest_file, manifest.to_json())

    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl, without one that a kill cut short."""
        with damage_named(self.metrics_file):
            text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
            return [json.loads(line) for line in text.split("\n")[:-1]]

    def findings(self) -> dict[str, Any]:
        with damage_named(self.findings_file):
            stored = msgspec.convert(json.loads(self.findings_file.read_bytes()), dict[str, Any])
            check_format(self.findings_file, stored.get("format", 1), FINDINGS_FORMAT)
            return migrate_findings(stored)

    def write_findings(self, findings: Mapping[str, Any]) -> None:
        write_whole(self.findings_file, json.dumps({"format": FINDINGS_FORMAT, **findings}))

    def seen(self) -> NDArray[np.int64] | None:
        """The digests of the images that it, and any run that it started from, trained on."""
        if not self.seen_file.exists():
            return None
        return read_tensors(self.seen_file, SEEN_FORMAT).tensors["digests"].numpy()

    def write_seen(self, digests: NDArray[np.int64]) -> None:
        write_whole(
            self.seen_file, tensor_bytes({"digests": torch.from_numpy(digests)}, SEEN_FORMAT)
        )

    def encoder(
        self, device: str = "cpu", initial: bool = False, for_training: bool = False
    ) -> Encoder:
        """In evaluation mode, as of the last checkpoint; with `initial`, the run's baseline.

        The one `for_training` on pixels has no adapter.
        """
        return self.stored_encoder(device, initial, for_training).built()

    def stored_encoder(
        self, device: str, initial: bool = False, for_training: bool = False
    ) -> StoredEncoder:
        manifest = self.manifest()
        stored = self._stored_weights(initial)
        weights = stored.tensors
        spec = manifest.encoder
        if initial and manifest.published:
            spec = manifest.published
        if manifest.adapted and for_training:
            weights = {name: weights[name] for name in weights if not name.startswith(ADDED_PARTS)}
        elif manifest.adapted and any(name.startswith(ADDED_PARTS) for name in weights):
            spec = manifest.adapted
        chosen = choose_device(device)

        @cache
        def built() -> Encoder:
            with seeded_torch(0, "unused weights"):
                encoder = Encoder(spec, self.network, for_training)
            try:
                encoder.load_weights(weights)
            except RuntimeError as error:
                raise HomelearnError(f"The weights in {self.path} do not fit: {error}") from error
            return encoder.to(chosen).eval()

        return StoredEncoder(spec=spec, digest=stored.digest, device=chosen, built=built)

    def weights(self, initial: bool = False) -> dict[str, Tensor]:
        return self._stored_weights(initial).tensors

    def write_weights(self, state: Mapping[str, Tensor], step: int, initial: bool = False) -> None:
        content = tensor_bytes(state, FORMAT, step=str(step))
        write_whole(self.initial_file if initial else self.encoder_file, content)

    def _stored_weights(self, initial: bool) -> StoredTensors:
        return read_tensors(self.initial_file if initial else self.encoder_file, FORMAT)

    def saved_step(self) -> int:
        """The step that encoder.safetensors is from."""
        with (
            damage_named(self.encoder_file),
            safetensors.safe_open(self.encoder_file, "pt") as file,
        ):
            return int((file.metadata() or {}).get("step", 0))

    def checkpoint(self) -> dict[str, Any]:
        content = io.BytesIO(self.checkpoint_file.read_bytes())
        with damage_named(self.checkpoint_file):
            # torch writes each part's checksum, and never looks at it.
            if zipfile.ZipFile(content).testzip():
                raise ValueError("a checksum does not match")
            content.seek(0)
            state: dict[str, Any] = torch.load(content, map_location="cpu", weights_only=True)
            return migrate_checkpoint(state)

    def write_checkpoint(self, state: Mapping[str, Any]) -> None:
        # Writing the bytes ourselves turns a full disk into an OSError that says so.
        content = io.BytesIO()
        torch.save({"format": FORMAT, **state}, content)
        write_whole(self.checkpoint_file, content.getvalue())

    def drop_cache(self) -> None:
        for folder in (self.cache_folder, self.views_folder):
            shutil.rmtree(folder, ignore_errors=True)

    def drop_partial_files(self) -> None:
        drop_partial_files(self.path, seconds=60)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for training."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "Not a folder", str(self.path))
        if not self.manifest_file.exists():
            run_files = [file for name, file in vars(self).items() if name.endswith("_file")]
            for file in run_files:
                if file.exists():
                    raise HomelearnError(f"{file} would be overwritten. Choose another --out.")
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path / ".lock", 0, f"Another training is running in {self.path}."):
            yield
