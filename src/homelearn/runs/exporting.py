"""`export`: a run's encoder, its preprocessing and a model card, in a folder of their own."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import jinja2

from homelearn.data.preprocessing import FLAT_IMAGE_VARIANCE, TYPE_RANGES
from homelearn.errors import HomelearnError
from homelearn.export.onnx_file import write_onnx
from homelearn.export.timm_folder import enlargement, write_timm_files
from homelearn.files import write_whole
from homelearn.runs.encoder import load
from homelearn.runs.folder import Run

Format = Literal["safetensors", "onnx"]

_FILES = ("README.md", "config.json", "model.safetensors", "model.onnx", "preprocessing.json")


def export(run: Run, out: Path, form: Format = "safetensors") -> None:
    manifest, encoder = run.manifest(), load(run)
    preprocessing, facts_file = manifest.preprocessing, out / "preprocessing.json"
    facts = asdict(preprocessing) | {
        "ranges": {**TYPE_RANGES, "float32": (0.0, 1.0), **preprocessing.ranges},
        "enlarge": enlargement(manifest.architecture),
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
    if form == "onnx":
        write_onnx(out / "model.onnx", encoder, preprocessing.channels, preprocessing.size)
    else:
        write_timm_files(
            out, run.weights(), manifest.architecture, preprocessing, manifest.features
        )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("homelearn.export", "."), trim_blocks=True
    )
    card = templates.get_template("card.md").render(
        manifest.used_settings(),
        timm=form == "safetensors",
        features=manifest.features,
        images=manifest.images,
        step=run.saved_step(),
        enlarge=facts["enlarge"],
        flat_variance=FLAT_IMAGE_VARIANCE,
    )
    write_whole(out / "README.md", card)
