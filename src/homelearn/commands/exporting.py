"""`export`: a run's encoder, its preprocessing and a model card, in a folder of their own."""

import json
from dataclasses import asdict
from pathlib import Path

import jinja2
from torch import nn

from homelearn.commands.loading import load
from homelearn.core.files import PathLike, write_whole
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.data.images.preprocessing import FLAT_IMAGE_VARIANCE, TYPE_RANGES
from homelearn.errors import HomelearnError
from homelearn.exports.onnx_file import write_onnx
from homelearn.exports.timm_folder import enlargement, timm_facts, write_timm_files
from homelearn.models.backbones import ModuleBackbone
from homelearn.runs.folder import Run

_FILES = ["README.md", "preprocessing.json", "model.onnx"]
_FILES += ["config.json", "model.safetensors", "adapter.safetensors", "pixel-encoder"]


class Export(Result):
    path: str
    format: str

    def blocks(self) -> Blocks:
        return [f"Exported to {self.path}. Its README.md shows how to load it."]


def export(
    run: PathLike, out: PathLike, format: str = "safetensors", *, network: nn.Module | None = None
) -> Export:
    """Write the encoder to the folder `out`: as "safetensors" for plain timm, or as "onnx"."""
    if format not in ("safetensors", "onnx"):
        raise HomelearnError(f"--format cannot be {format!r}. Choose from safetensors, onnx.")
    run, out = Run(run), Path(out)
    manifest, encoder = run.manifest(), load(run, network=network)
    if format != "onnx" and isinstance(encoder.spec.backbone, ModuleBackbone):
        raise HomelearnError("timm cannot build your own module. Export it with format='onnx'.")
    preprocessing, facts_file = encoder.preprocessing, out / "preprocessing.json"
    facts = asdict(preprocessing) | {
        "ranges": {**TYPE_RANGES, "float32": (0.0, 1.0), **preprocessing.ranges},
        "enlarge": enlargement(encoder.spec.backbone),
        **timm_facts(encoder),
        "source": f"homelearn {manifest.digest[:12]} {run.path.resolve().name} {run.saved_step()}",
    }
    facts_text = json.dumps(facts, indent=1)
    # An export of the same encoder, in either format, may be added to or written again.
    is_ours = facts_file.is_file() and facts_file.read_bytes() == facts_text.encode()
    if not is_ours and (taken := [out / name for name in _FILES if (out / name).exists()]):
        raise HomelearnError(
            f"{taken[0]} is not from this encoder, and would be lost. Choose another --out."
        )

    write_whole(facts_file, facts_text)
    if format == "onnx":
        write_onnx(out / "model.onnx", encoder)
    else:
        write_timm_files(out, encoder)
        if encoder.adapter:
            log.warning(
                "timm's model is the backbone alone. For the features of `embed`, use the code in "
                "README.md, which adds the adapter, or --format onnx, which holds all of it."
            )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("homelearn.exports", "."), trim_blocks=True
    )
    card = templates.get_template("card.md").render(
        manifest.settings.to_dict(),
        timm=format == "safetensors",
        features=encoder.spec.width,
        images=manifest.images,
        step=run.saved_step(),
        how=facts,
        flat_variance=FLAT_IMAGE_VARIANCE,
    )
    write_whole(out / "README.md", card)
    log.info(result := Export(path=str(out), format=format))
    return result
