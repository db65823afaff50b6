"""The run folder: its files, and how each is written and read. docs/training.md describes them."""

import dataclasses
import errno
import io
import json
import os
import pickle
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec
import safetensors
import safetensors.torch
import tomli_w
import torch
from torch import Tensor

from homelearn.data.cache import Layout
from homelearn.data.preprocessing import Preprocessing
from homelearn.errors import HomelearnError, explained
from homelearn.files import write_whole
from homelearn.networks.encoders import Architecture
from homelearn.option_values import OPTIONS, Values
from homelearn.options import Settings
from homelearn.runs.defaults import foreign_options

FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    """What was settled before step 1."""

    format: int
    settings: Settings
    given: dict[str, Any]
    """What the user chose. The same choices continue the run, whatever the defaults become."""
    architecture: Architecture
    preprocessing: Preprocessing
    layout: Layout
    features: int
    operations: int
    data: str
    digest: str
    """Of the training pixels."""
    stamp: str | None
    """Of the files' paths, sizes and times, which can be checked without decoding them."""
    images: int
    skipped: dict[str, str]
    finished: bool = False

    @property
    def steps(self) -> int:
        return self.settings.epochs * (self.images // self.settings.batch_size)

    def used_settings(self) -> Values:
        unused = foreign_options(self.settings.method)
        values = dataclasses.asdict(self.settings)
        return {name: values[name] for name in OPTIONS if name in values and name not in unused}


class Run:
    """A run folder. It can stand wherever a path can."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "run.json"
        self.config_file = self.path / "config.toml"
        self.metrics_file = self.path / "metrics.jsonl"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.encoder_file = self.path / "encoder.safetensors"
        self.initial_file = self.path / "initial.safetensors"
        self.findings_file = self.path / "findings.json"
        self.report_file = self.path / "report.html"
        self.cache_folder = self.path / ".pixel-cache"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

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
        return self.is_finished or self.checkpoint_file.exists() or trained

    def manifest(self) -> Manifest:
        if not self.manifest_file.is_file():
            problem = "is not a run folder" if self.path.exists() else "does not exist"
            raise HomelearnError(f"{self.path} {problem}. Give the --out of a `homelearn train`.")
        with _damage_named(self.manifest_file):
            stored = json.loads(self.manifest_file.read_bytes())
            if stored["format"] > FORMAT:
                raise HomelearnError(
                    f"{self.path} has format {stored['format']}, and this homelearn reads up to "
                    f"{FORMAT}. Upgrade homelearn."
                )
            return msgspec.convert(stored, Manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_whole(self.manifest_file, json.dumps(msgspec.to_builtins(manifest), indent=1))

    def write_config(self, manifest: Manifest) -> None:
        heading = "# The settings of this run. `homelearn train --config` takes this file.\n"
        write_whole(self.config_file, heading + tomli_w.dumps(manifest.used_settings()))

    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl, without one that a kill cut short."""
        text = self.metrics_file.read_text() if self.metrics_file.exists() else ""
        with _damage_named(self.metrics_file):
            return [json.loads(line) for line in text.split("\n")[:-1]]

    def weights(self, initial: bool = False) -> dict[str, Tensor]:
        file = self.initial_file if initial else self.encoder_file
        with _damage_named(file):
            return safetensors.torch.load(file.read_bytes())

    def write_weights(self, state: Mapping[str, Tensor], step: int, initial: bool = False) -> None:
        tensors = {
            k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()
        }
        content = safetensors.torch.save(tensors, {"step": str(step)})
        write_whole(self.initial_file if initial else self.encoder_file, content)

    def saved_step(self) -> int:
        """The step that encoder.safetensors is from."""
        with (
            _damage_named(self.encoder_file),
            safetensors.safe_open(self.encoder_file, "pt") as file,
        ):
            return int((file.metadata() or {}).get("step", 0))

    def checkpoint(self) -> dict[str, Any]:
        content = io.BytesIO(self.checkpoint_file.read_bytes())
        with _damage_named(self.checkpoint_file):
            state: dict[str, Any] = torch.load(content, map_location="cpu", weights_only=True)
        return state

    def write_checkpoint(self, state: Mapping[str, Any]) -> None:
        # Writing the bytes ourselves turns a full disk into an OSError that says so.
        content = io.BytesIO()
        torch.save(dict(state), content)
        write_whole(self.checkpoint_file, content.getvalue())

    def drop_cache(self) -> None:
        shutil.rmtree(self.cache_folder, ignore_errors=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for training. The system frees the lock when a process dies."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "Not a folder", str(self.path))
        ours = [
            value for value in vars(self).values() if value not in (self.path, self.cache_folder)
        ]
        if not self.manifest_file.exists() and (taken := [f for f in ours if f.exists()]):
            raise HomelearnError(f"{taken[0]} would be overwritten. Choose another --out.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise HomelearnError(f"Another training is running in {self.path}.") from error
        try:
            yield
        finally:
            lock.release()


def _damage_named(file: Path) -> AbstractContextManager[None]:
    plain = (ValueError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError)
    problem = f"{file} is damaged, or was not written by homelearn"
    return explained(problem, *plain, msgspec.ValidationError, safetensors.SafetensorError)
