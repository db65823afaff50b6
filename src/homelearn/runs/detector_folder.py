"""A saved detector: one file in a folder. docs/detecting.md describes it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from homelearn.core.devices import choose_device
from homelearn.core.file_sets import check_replaceable, newest, read_set, saving_set
from homelearn.core.seeds import seeded_torch
from homelearn.embeddings.detecting import Calibration, Detector
from homelearn.errors import HomelearnError
from homelearn.models.patches import PatchEncoder, PatchSpec
from homelearn.runs.model_folder import is_model
from homelearn.runs.stored import DETECTOR_FILE, damage_named, read_tensors, tensor_bytes, under
from homelearn.tasks.defects.surprise import Surprise

FORMAT = 1


@dataclass(frozen=True)
class _Description:
    encoder: PatchSpec
    calibration: Calibration


def is_detector(folder: Path) -> bool:
    return newest(folder, DETECTOR_FILE).exists()


def check_detector_folder(folder: Path) -> None:
    if folder.is_file() or (folder / "run.json").exists() or is_model(folder):
        raise HomelearnError(
            f"--save needs a folder of its own, and {folder} is a file, a run or a classifier."
        )
    check_replaceable(folder, [DETECTOR_FILE])


def save_detector(folder: Path, detector: Detector) -> None:
    check_detector_folder(folder)
    description = msgspec.json.encode(_Description(detector.encoder.spec, detector.calibration))
    tensors = {name: _halved(tensor) for name, tensor in detector.state_dict().items()}
    with saving_set(folder) as staging:
        content = tensor_bytes(tensors, FORMAT, description=description.decode())
        (staging / DETECTOR_FILE).write_bytes(content)


def load_detector(folder: Path, device: str) -> Detector:
    file = folder / DETECTOR_FILE
    stored = read_tensors(file, FORMAT, read_set(folder, [DETECTOR_FILE])[DETECTOR_FILE])
    with damage_named(file), seeded_torch(0, "unused weights"):
        description = msgspec.json.decode(stored.facts["description"], type=_Description)
        tensors = {name: tensor.float() for name, tensor in stored.tensors.items()}
        encoder = PatchEncoder(description.encoder)
        encoder.load_state_dict(under("encoder.", tensors))
        surprise = Surprise.of_state(description.encoder.grid, under("surprise.", tensors))
    return Detector(encoder, surprise, description.calibration).to(choose_device(device)).eval()


def _halved(tensor: Tensor) -> Tensor:
    """Where that loses nothing."""
    return tensor.half() if torch.equal(tensor.half().float(), tensor) else tensor
