"""`export`: a run's encoder, its preprocessing and a model card, in a folder of their own."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jinja2
from torch import Tensor, nn

from homelearn.commands.loading import load
from homelearn.commands.probes import Probes, detector_probes, encoder_probes
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.data.framing import LEAST_OVERLAP
from homelearn.data.images.preprocessing import FLAT_IMAGE_VARIANCE, TYPE_RANGES, Preprocessing
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.embeddings.detecting import Detector
from homelearn.errors import HomelearnError
from homelearn.exports.agreement import CLASSIFIER, DETECTOR, ENCODER, Kind, agreement
from homelearn.exports.int8 import is_quantised, quantise_file
from homelearn.exports.onnx_file import check_installed, write_onnx
from homelearn.exports.timm_folder import enlargement, timm_facts, write_timm_files
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, weights_digest
from homelearn.runs.folder import Run

_FACTS = "preprocessing.json"
_GRAPH = "model.onnx"


class Export(Result):
    path: str
    format: str
    agreement: dict[str, float] | None = None
    """Of an 8-bit export with the exact model."""
    note: str = ""

    def blocks(self) -> Blocks:
        return [f"Exported to {self.path}. Its README.md shows how to load it. {self.note}".strip()]


class _WithProbabilities(nn.Module):
    def __init__(self, classifier: ImageClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.classifier.answers(images))


def export(
    run: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    int8: bool = False,
    data: object = None,
    network: nn.Module | None = None,
) -> Export:
    """Write a run's encoder to the folder `out`: as "safetensors" for plain timm, or as "onnx".

    A classifier that `predict` saved, or a detector that `detect` saved, is written as "onnx".
    With `int8`, its weights have 8 bits, and it must agree with the exact model on `data`.
    """
    if format not in (None, "safetensors", "onnx"):
        raise HomelearnError(f"--format cannot be {format!r}. Choose from safetensors, onnx.")
    if int8 and format == "safetensors":
        raise HomelearnError("--int8 is for --format onnx.")
    if data is not None and not int8:
        raise HomelearnError("--data is for checking --int8, and does nothing without it.")
    if int8:
        check_installed("onnx", "onnxscript", "onnxruntime")
    model = load(run, network=network)
    out = Path(out)
    if isinstance(model, Detector):
        return _export_detector(model, out, format, int8, data)
    classes = model.classes if isinstance(model, ImageClassifier) else None
    encoder: Encoder | None = model.encoder if classes else model
    format = format or ("onnx" if classes or int8 else "safetensors")
    if classes and (format != "onnx" or encoder is None):
        raise HomelearnError("A classifier exports as --format onnx, if it was fitted with a run.")
    assert encoder
    if format != "onnx" and isinstance(encoder.spec.backbone, ModuleBackbone):
        raise HomelearnError("timm cannot build your own module. Export it with format='onnx'.")

    preprocessing = encoder.preprocessing
    facts = _facts(model, preprocessing) | {
        "enlarge": enlargement(encoder.spec.backbone),
        **timm_facts(encoder),
        **({"classes": classes} if classes else {}),
    }
    _check_folder(out, str(facts["source"]), int8)
    trained = None if classes else Run(run)
    probes = encoder_probes(preprocessing, data, trained) if int8 else None
    result = Export(path=str(out), format=format)
    with saving_set(out) as folder:
        shape = (preprocessing.channels, preprocessing.size, preprocessing.size)
        if isinstance(model, ImageClassifier):
            graph = _WithProbabilities(model).eval()
            result = _write_graph(result, folder, graph, shape, CLASSIFIER, probes)
        elif format == "onnx":
            result = _write_graph(result, folder, model, shape, ENCODER, probes)
        else:
            write_timm_files(folder, encoder)
        card = {"how": facts, "timm": format == "safetensors", "features": encoder.spec.width}
        _write_texts(folder, facts, _card(trained, card | {"agreement": result.note}))
    if format != "onnx" and (encoder.adapter or encoder.student_head):
        log.warning(
            "timm's model is the backbone alone. For the features of `embed`, use the code in "
            "README.md, which adds the rest, or --format onnx, which holds all of it."
        )
    return _announced(result)


def _export_detector(
    detector: Detector, out: Path, format: str | None, int8: bool, data: object
) -> Export:
    if format not in (None, "onnx"):
        raise HomelearnError("A detector exports as --format onnx.")
    framing = detector.framing
    height, width = framing.shape
    facts = _facts(detector, framing.preprocessing)
    del facts["size"]
    facts |= {
        "height": height,
        "width": width,
        "tile": framing.tile,
        "least_overlap": LEAST_OVERLAP,
    }
    # The same weights may have another threshold.
    facts["source"] += f" {detector.calibration.thresholds[0]}"
    _check_folder(out, facts["source"], int8)
    probes = detector_probes(framing, data) if int8 else None
    result = Export(path=str(out), format="onnx")
    with saving_set(out) as folder:
        shape = (framing.preprocessing.channels, height, width)
        result = _write_graph(result, folder, detector, shape, DETECTOR, probes)
        card = {"how": facts, "promise": detector.calibration.promise, "agreement": result.note}
        _write_texts(folder, facts, _template("detector_card.md").render(card))
    return _announced(result)


def _write_graph(
    result: Export,
    folder: Path,
    model: nn.Module,
    shape: tuple[int, int, int],
    kind: Kind,
    probes: Probes | None,
) -> Export:
    """With `probes` it has 8 bits, and the result says how it agrees on them."""
    file = folder / _GRAPH
    write_onnx(file, model, shape, kind.outputs)
    if probes is None:
        return result
    quantise_file(file)
    found = agreement(file, model, kind, probes.images)
    note = f"On {probes.description}, the 8-bit model and the exact one have {found.text}."
    if not found.is_close:
        raise HomelearnError(f"{note} That is too far apart, so export it without --int8.")
    return replace(result, agreement=found.figures, note=note)


def _write_texts(folder: Path, facts: dict[str, Any], card: str) -> None:
    (folder / _FACTS).write_text(json.dumps(facts, indent=1))
    (folder / "README.md").write_bytes(card.encode())


def _facts(model: nn.Module, preprocessing: Preprocessing) -> dict[str, Any]:
    return asdict(preprocessing) | {
        "ranges": {**TYPE_RANGES, "float32": (0.0, 1.0), **preprocessing.ranges},
        "least_decoded_side": preprocessing.least_decoded_side,
        "source": f"homelearn {weights_digest(model.state_dict().values())[:16]}",
    }


def _announced(result: Export) -> Export:
    log.info(result)
    return result


def _check_folder(out: Path, source: str, int8: bool) -> None:
    """An export of the same weights, in either format, may be added to or written again."""
    if (out / _FACTS).is_file() and source.encode() not in (out / _FACTS).read_bytes():
        raise HomelearnError(
            f"{out} holds the export of another encoder or release, which would be lost. "
            "Choose another --out."
        )
    if int8 and (out / _GRAPH).exists() and not is_quantised(out / _GRAPH):
        raise HomelearnError(
            f"{out} holds an exact model, which would be lost. Choose another --out."
        )
    check_replaceable(out, ["README.md"])


def _card(run: Run | None, facts: dict[str, Any]) -> str:
    if run:
        manifest = run.manifest()
        progress = {"images": manifest.images, "step": run.saved_step()}
        facts = manifest.settings.to_dict() | facts | progress
    return _template("card.md").render(facts, flat_variance=FLAT_IMAGE_VARIANCE)


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("homelearn.exports", ".")
    return jinja2.Environment(loader=loader, trim_blocks=True).get_template(name)
