"""`export`: a run's encoder, its preprocessing and a model card, in a folder of their own."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
from torch import nn

from homelearn.commands.loading import load
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.data.images.preprocessing import FLAT_IMAGE_VARIANCE, TYPE_RANGES
from homelearn.embeddings.classifying import ImageClassifier
from homelearn.errors import HomelearnError
from homelearn.exports.onnx_file import write_onnx
from homelearn.exports.timm_folder import enlargement, timm_facts, write_timm_files
from homelearn.models.backbones import ModuleBackbone
from homelearn.models.encoder import Encoder, weights_digest
from homelearn.runs.folder import Run

_FACTS = "preprocessing.json"


class Export(Result):
    path: str
    format: str

    def blocks(self) -> Blocks:
        return [f"Exported to {self.path}. Its README.md shows how to load it."]


def export(
    run: PathLike, out: PathLike, format: str | None = None, *, network: nn.Module | None = None
) -> Export:
    """Write a run's encoder to the folder `out`: as "safetensors" for plain timm, or as "onnx".

    A classifier that `predict` saved is written as "onnx".
    """
    if format not in (None, "safetensors", "onnx"):
        raise HomelearnError(f"--format cannot be {format!r}. Choose from safetensors, onnx.")
    model = load(run, network=network)
    out = Path(out)
    classes = model.classes if isinstance(model, ImageClassifier) else None
    encoder: Encoder | None = model.encoder if classes else model
    format = format or ("onnx" if classes else "safetensors")
    if classes and (format != "onnx" or encoder is None):
        raise HomelearnError("A classifier exports as --format onnx, if it was fitted with a run.")
    assert encoder
    if format != "onnx" and isinstance(encoder.spec.backbone, ModuleBackbone):
        raise HomelearnError("timm cannot build your own module. Export it with format='onnx'.")

    preprocessing = encoder.preprocessing
    facts = asdict(preprocessing) | {
        "ranges": {**TYPE_RANGES, "float32": (0.0, 1.0), **preprocessing.ranges},
        "least_decoded_side": preprocessing.least_decoded_side,
        "enlarge": enlargement(encoder.spec.backbone),
        **timm_facts(encoder),
        **({"classes": classes} if classes else {}),
        "source": f"homelearn {weights_digest(model.state_dict().values())[:16]}",
    }
    _check_folder(out, str(facts["source"]))
    card = {"how": facts, "timm": format == "safetensors", "features": encoder.spec.width}
    with saving_set(out) as folder:
        (folder / _FACTS).write_text(json.dumps(facts, indent=1))
        (folder / "README.md").write_bytes(_card(None if classes else Run(run), card).encode())
        if format == "onnx":
            outputs = ["class", "confidence", "familiar"] if classes else ["embeddings"]
            write_onnx(folder / "model.onnx", model, preprocessing, outputs)
        else:
            write_timm_files(folder, encoder)
    if format != "onnx" and encoder.adapter:
        log.warning(
            "timm's model is the backbone alone. For the features of `embed`, use the code in "
            "README.md, which adds the adapter, or --format onnx, which holds all of it."
        )
    result = Export(path=str(out), format=format)
    log.info(result)
    return result


def _check_folder(out: Path, source: str) -> None:
    """An export of the same weights, in either format, may be added to or written again."""
    if (out / _FACTS).is_file() and source.encode() not in (out / _FACTS).read_bytes():
        raise HomelearnError(
            f"{out} holds the export of another encoder or release, which would be lost. "
            "Choose another --out."
        )
    check_replaceable(out, ["README.md"])


def _card(run: Run | None, facts: dict[str, Any]) -> str:
    if run:
        manifest = run.manifest()
        progress = {"images": manifest.images, "step": run.saved_step()}
        facts = manifest.settings.to_dict() | facts | progress
    loader = jinja2.PackageLoader("homelearn.exports", ".")
    template = jinja2.Environment(loader=loader, trim_blocks=True).get_template("card.md")
    return template.render(facts, flat_variance=FLAT_IMAGE_VARIANCE)
