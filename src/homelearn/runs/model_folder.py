"""A saved classifier: one folder of JSON and safetensors. docs/classifying.md describes it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from torch import Tensor, nn

from homelearn.core.devices import choose_device
from homelearn.core.file_sets import check_replaceable, newest, read_set, saving_set
from homelearn.core.ledger import Ledger
from homelearn.core.messages import log
from homelearn.core.seeds import seeded_torch
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.errors import HomelearnError
from homelearn.models.encoder import Encoder, EncoderSpec
from homelearn.runs import classifier_format_1
from homelearn.runs.stored import (
    DETECTOR_FILE,
    check_format,
    damage_named,
    read_tensors,
    tensor_bytes,
    under,
)
from homelearn.tasks.classifier import Classifier
from homelearn.tasks.outliers import OutlierDetector
from homelearn.tasks.shift import Corrector

FORMAT = 4
_DESCRIPTION = "classifier.json"
_WEIGHTS = "classifier.safetensors"
_FILES = (_DESCRIPTION, _WEIGHTS)


def is_model(folder: Path) -> bool:
    has_file = any(newest(folder, name).exists() for name in _FILES)
    return has_file and not (folder / "run.json").exists()


def check_model_folder(folder: Path) -> None:
    if folder.is_file() or (folder / "run.json").exists():
        raise HomelearnError(f"--save needs a folder of its own, and {folder} is a file or a run.")
    if (folder / DETECTOR_FILE).exists():
        raise HomelearnError(f"--save needs a folder of its own, and {folder} is a detector.")
    check_replaceable(folder, _FILES)


def save_model(folder: Path, model: ImageClassifier) -> None:
    check_model_folder(folder)
    spec = msgspec.to_builtins(model.encoder.spec) if model.encoder else None
    changes = model.corrector.changes if model.corrector else []
    description = {"format": FORMAT, "classes": model.classes, "changes": changes, "encoder": spec}
    weights = tensor_bytes(model.state_dict(), FORMAT, description=_digest(description))
    with saving_set(folder) as staging:
        (staging / _DESCRIPTION).write_text(json.dumps(description, indent=1))
        (staging / _WEIGHTS).write_bytes(weights)


def load_model(folder: Path, device: str, network: nn.Module | None) -> ImageClassifier:
    contents = read_set(folder, _FILES)
    with damage_named(folder / _DESCRIPTION):
        description = json.loads(contents[_DESCRIPTION])
        check_format(folder, description["format"], FORMAT)
        spec = msgspec.convert(description["encoder"], EncoderSpec | None)
        classes = msgspec.convert(description["classes"], list[str])
        changes = msgspec.convert(description.get("changes", []), list[str])
    stored = read_tensors(folder / _WEIGHTS, FORMAT, contents[_WEIGHTS])
    if "description" not in stored.facts:
        _check_by_ledger(folder)
    elif stored.facts["description"] != _digest(description):
        raise HomelearnError(
            f"{folder / _DESCRIPTION} is damaged, edited, or of another classifier than {_WEIGHTS}."
        )
    with damage_named(folder / _WEIGHTS), seeded_torch(0, "unused weights"):
        tensors = under("classifier.", stored.tensors)
        read = classifier_format_1.read_classifier if description["format"] == 1 else _classifier
        classifier = read(classes, tensors)
        if len(classifier.bias) not in (len(classes), 2 * len(classes)):
            raise ValueError("it has another number of classes")
        corrector = Corrector(changes, **under("corrector.", stored.tensors)) if changes else None
        encoder = Encoder(spec, network) if spec else None
        if encoder:
            encoder.load_state_dict(under("encoder.", stored.tensors))
    if encoder:
        encoder.to(choose_device(device))
    return ImageClassifier(encoder, classifier, corrector).eval()


def _classifier(classes: list[str], tensors: Mapping[str, Tensor]) -> Classifier:
    detector = OutlierDetector(**under("detector.", tensors))
    return Classifier(classes, tensors["centre"], tensors["weight"], tensors["bias"], detector)


def _digest(description: dict[str, Any]) -> str:
    """Of its meaning, so that a tool which changes line endings does no harm."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _check_by_ledger(folder: Path) -> None:
    """For weights without a digest. Someone may have copied sound ones over them, so they open."""
    ledger = Ledger(folder)
    if ledger.lists(_WEIGHTS) and not ledger.vouches_for(_WEIGHTS):
        log.warning(f"{folder / _WEIGHTS} is not as it was saved here. It may be damaged.")
