"""The default, beside the backbone as published, training from scratch, and its own controls.

python benchmarks/adapting.py DATA WORK [--sets NAME...] [--parts PART...]    it continues
python benchmarks/adapting.py                                                 only print the table

DATA holds a folder with train/ and test/ for each set. Results go to benchmarks/results.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import timm
import torch
from adapting_controls import controls
from PIL import Image
from shared_sets import FIVE, SIX, release_source, store, stored
from timing import hardware, interleaved, ratio, timed_command

import homelearn
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.runs.folder import Run

SETS = (*SIX, "cifar3k")
TIMED_IMAGES = 96
FLAGS = {
    "default": [],
    "release": [],
    # This is the default on a CPU without bfloat16.
    "float32": ["--precision=float32"],
    "scratch": ["--no-pretrained"],
    "last": ["--adapt=last"],
}
# The controls train on the default's cached views, which `train` removes when it finishes.
KEEPING_VIEWS = (
    "import sys; from homelearn.runs.folder import Run; from homelearn.cli.main import main; "
    "Run.drop_cache = lambda run: None; sys.exit(main())"
)


def three(scores: dict) -> list[float]:
    return [scores["knn_top1"], scores["linear_top1"], scores["few_labels_top1"]["5"]]


def timed_training(data: Path, run: Run, *flags: str, source: Path | None = None) -> dict:
    """`source` holds another version of the package."""
    shutil.rmtree(run.path, ignore_errors=True)
    first = f"import sys; sys.path.insert(0, {str(source)!r}); " if source else ""
    return timed_command("train", data, "--out", run, *flags, entry=("-c", first + KEEPING_VIEWS))


def trained(data: Path, run: Run, *flags: str, source: Path | None = None) -> dict:
    cost = timed_training(data, run, *flags, source=source)
    scores = three(homelearn.evaluate(run, data, baselines=False))
    settings = run.settings
    chosen = {"size": settings.encoder.image_size, "choice": run.manifest().choice}
    return {"scores": scores, **cost, **chosen, "hardware": hardware(torch.device("cpu"))}


def wait(data: Path, work: Path) -> dict:
    """The release and the default in turn, in each precision. Each pair has a seed of its own."""
    found: dict = {"clusters": [len(homelearn.cluster(work / "default", data / "train").sizes)]}
    for seed, precision in enumerate(("bfloat16", "float32"), 1):
        flags = f"--seed={seed}", f"--precision={precision}"
        theirs = timed_training(data, Run(work / "turn"), *flags, source=release_source(work))
        ours = timed_training(data, Run(work / "turn"), *flags)
        found[precision] = {"release": theirs["seconds"], "default": ours["seconds"]}
        found["clusters"].append(len(homelearn.cluster(work / "turn", data / "train").sizes))
    return found


def by_timm(files: list[Path]) -> Callable[[], None]:
    """The published backbone embeds them, as its card says."""
    model = timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=224).eval()
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    transform = timm.data.create_transform(**config)

    @torch.inference_mode()
    def theirs() -> None:
        for start in range(0, len(files), 16):
            model(
                torch.stack([transform(Image.open(f).convert("RGB")) for f in files[start:][:16]])
            )

    return theirs


def embedding_speed(data: Path, run: Run) -> dict:
    """From files to rows, with both models loaded."""
    files = sorted((data / "test").rglob("*.*"))[:TIMED_IMAGES]
    ours = homelearn.load(run)
    contestants = {"ours": lambda: ours.embed(files), "theirs": by_timm(files)}
    seconds = interleaved(contestants, 2, torch.device("cpu"))
    return {"times_as_fast": round(ratio(seconds["theirs"], seconds["ours"]), 1)}


def measure(part: str, data: Path, work: Path) -> dict[str, dict]:
    default = Run(work / "default")
    if part == "anchor":
        return {part: {"scores": three(homelearn.evaluate(default, data).untrained)}}
    if part == "controls":
        return controls(default, data)
    if part == "wait":
        return {part: wait(data, work)}
    if part == "speed":
        return {part: embedding_speed(data, default)}
    source = release_source(work) if part == "release" else None
    return {part: trained(data, Run(work / part), *FLAGS[part], source=source)}


def table(results: dict[str, dict]) -> str:
    def cell(scores: list[float] | None) -> str:
        return " / ".join(f"{score:.1f}" for score in scores) if scores else "not measured"

    names = dict.fromkeys(k for own in results.values() for k, v in own.items() if "scores" in v)
    lines = [["", *SETS, "Mean of the five"], ["---"] * (len(SETS) + 2)]
    for name in names:
        rows = [results.get(each, {}).get(name, {}).get("scores") for each in SETS]
        five = rows[: len(FIVE)]
        mean = [fmean(column) for column in zip(*five, strict=True)] if all(five) else None
        lines.append([name, *map(cell, rows), cell(mean)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parts = [*FLAGS, "anchor", "speed", "wait", "controls"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    for part in given.parts if given.work else ():
        for name in given.sets:
            if {"controls": "without the MLP"}.get(part, part) not in stored("adapting").get(
                name, {}
            ):
                store("adapting", name, measure(part, given.data / name, given.work / name))
    print(table(stored("adapting")))
