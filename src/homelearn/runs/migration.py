"""Reading the files of a run of format 1 as those of today's format."""

import re
from typing import Any


def migrate_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format"] > 1:
        return stored
    settings = stored["settings"]
    kind = {"small": "small", "own": "module"}.get(settings["encoder"], "timm")
    weights = settings["encoder"] if settings["pretrained"] else ""
    encoder = {
        "preprocessing": stored["preprocessing"],
        "backbone": stored["architecture"] | {"kind": kind, "weights": weights},
        # d82aefc opens a run without this key, and its own tests keep one.
        "whitened": settings.get("whiten", False),
        "frozen_statistics": settings["frozen_statistics"],
        "width": stored["features"],
        "flops": stored["operations"],
    }
    # Whatever its start, the whole backbone learned, and there was no adapter.
    return stored | {"encoder": encoder, "settings": settings | {"adapt": "all"}}


def migrate_findings(stored: dict[str, Any]) -> dict[str, Any]:
    if "format" in stored:
        return stored
    scores = stored["scores"]
    if scores:
        scores = scores | {"intervals": None, "by_class": None}
    return stored | {
        "scores": scores,
        "retrieval": None,
        "adapted": True,
        "is_noise": False,
        "clusters": [],
        # Without clusters, every point is of the first.
        "map": [[*point, 0] for point in stored["map"]],
    }


def migrate_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if "format" in state:
        return state
    for optimiser in state["optimiser"]:
        for of_weight in optimiser["state"].values():
            if "leveller" in of_weight:
                of_weight["orthogonaliser"] = of_weight.pop("leveller")
    encoder = re.compile(r"^(encoder|teacher\.network\.0)\.")
    method = {encoder.sub(r"\1.backbone.", name): value for name, value in state["method"].items()}
    return state | {"method": method}
