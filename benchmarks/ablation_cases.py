"""The rows, labels and planted copies of the ablation, which every variant gets alike."""

import pickle
from pathlib import Path

import numpy as np
from cleaning import KINDS, changed
from few_labels import chosen
from PIL import Image, ImageFilter
from shared_sets import FIVE, Set, subset

import homelearn
from homelearn.collection.images import open_collection
from homelearn.runs.folder import Run

SETS = (*FIVE, "steel")
DRAWS, DRAWN_SHARE, FOREIGN_A_SET = 4, 0.75, 40
COPIES, BLURRED = 240, 500


def write_cases(data: Path, work: Path) -> None:
    for name in SETS:
        file = work / name / "ablation.pickle"
        if not file.exists():
            images = Set(name, data / name, Run(work / name / "default"))
            file.write_bytes(pickle.dumps(labelled(images) | planted(images)))


def labelled(images: Set) -> dict:
    whole, rng = images.embedded("train"), np.random.default_rng(0)
    classes = len(set(whole.labels))
    draws = []
    for _ in range(DRAWS):
        pool = rng.permutation(len(whole.paths))[: int(DRAWN_SHARE * len(whole.paths))]
        draws.append((pool, {n: chosen(subset(whole, pool), n * classes) for n in (2, 5)}))
    others = (
        sorted(images.folder.with_name(n).glob("train/*/*")) for n in SETS if n != images.name
    )
    foreign = [file for files in others for file in rng.choice(files, FOREIGN_A_SET, False)]
    return {
        "rows": np.array(whole.embeddings),
        "labels": np.array(whole.labels),
        "draws": draws,
        "foreign": homelearn.embed(images.run, foreign).embeddings,
    }


def planted(images: Set) -> dict:
    rng = np.random.default_rng(2)
    sharp = [Image.open(file).copy() for file in sorted(images.folder.glob("train/*/*"))]
    some = (sharp[index] for index in rng.permutation(len(sharp))[:BLURRED])
    blurred = [image.filter(ImageFilter.GaussianBlur(image.width / 12)) for image in some]
    cases = {}
    for name, pictures in (("sharp", sharp), ("blurred", blurred)):
        originals = rng.choice(len(pictures), COPIES, False)
        copies = [changed(pictures[i], KINDS[n % len(KINDS)], rng) for n, i in enumerate(originals)]
        collection = open_collection(images.run, pictures + copies, "cpu", None)
        cases[name] = (collection.embedded.embeddings, collection.fingerprints(), originals)
    return cases
