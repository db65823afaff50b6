"""A saved classifier: one folder of JSON and safetensors. docs/classifying.md describes it."""

import json
from pathlib import Path

import msgspec
import safetensors.torch
from torch import nn

from homelearn.core.devices import choose_device
from homelearn.core.ledger import check_own, own_files
from homelearn.core.seeds import seeded_torch
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.runs.stored import check_format, damage_named, tensor_bytes
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.familiarity import Familiarity

FORMAT = 1
_DESCRIPTION = "classifier.json"
_WEIGHTS = "classifier.safetensors"


def is_model(folder: Path) -> bool:
    has_file = (folder / _DESCRIPTION).exists() or (folder / _WEIGHTS).exists()
    return has_file and not (folder / "run.json").exists()


def check_model_folder(folder: Path) -> None:
    if folder.is_file() or (folder / "run.json").exists():
        raise HomelearnError(f"--save needs a folder of its own, and {folder} is a file or a run.")
    check_own(folder, [_DESCRIPTION, _WEIGHTS])


def save_model(folder: Path, model: ImageClassifier) -> None:
    check_model_folder(folder)
    spec = model.encoder and msgspec.to_builtins(model.encoder.spec)
    description = {"format": FORMAT, "classes": model.classes, "encoder": spec}
    with own_files(folder) as staging:
        (staging / _DESCRIPTION).write_text(json.dumps(description, indent=1))
        (staging / _WEIGHTS).write_bytes(tensor_bytes(model.state_dict(), FORMAT))


def load_model(folder: Path, device: str, network: nn.Module | None) -> ImageClassifier:
    with damage_named(folder / _DESCRIPTION):
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        check_format(folder, description["format"], FORMAT)
        spec = msgspec.convert(description["encoder"], EncoderSpec | None)
        classes = msgspec.convert(description["classes"], list[str])
    with damage_named(folder / _WEIGHTS), seeded_torch(0, "unused weights"):
        weights = safetensors.torch.load((folder / _WEIGHTS).read_bytes())
        examples, width = weights["classifier.familiarity.examples"].shape
        classifier = Classifier(classes, width, Familiarity(examples, width, len(classes)))
        model = ImageClassifier(Encoder(spec, network) if spec else None, classifier)
        model.load_state_dict(weights)
    if model.encoder:
        model.encoder.to(choose_device(device))
    return model.eval()
