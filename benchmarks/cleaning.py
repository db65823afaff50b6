"""`check` on planted copies and wrong labels, beside perceptual hashing and cleanvision.

python benchmarks/cleaning.py DATA WORK [--sets NAME...] [--parts PART...]    it continues
"""

import io
import shutil
import tempfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
from cleanvision import Imagelab
from PIL import Image, ImageEnhance
from scipy.sparse.csgraph import connected_components
from shared_sets import Set, run_parts

import homelearn
from homelearn.tasks.copies import members

KINDS = ("resized", "recompressed", "cropped", "flipped", "turned", "exposed")
COPIES, HASH_DISTANCES, WRONG_SHARE = 150, (4, 10), 0.02


def changed(image: Image.Image, kind: str, rng: np.random.Generator) -> Image.Image:
    if kind == "resized":
        return image.resize((np.array(image.size) * rng.uniform(0.5, 0.9)).astype(int).tolist())
    if kind == "recompressed":
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 70)))
        return Image.open(file)
    if kind == "cropped":
        sides = rng.uniform(0.75, 0.95, 2)
        corner = rng.uniform(0, 1 - sides)
        return image.crop((np.tile(image.size, 2) * [*corner, *(corner + sides)]).round().tolist())
    if kind == "exposed":
        return ImageEnhance.Brightness(image).enhance(rng.uniform(1.15, 1.4) ** rng.choice([-2, 1]))
    return image.transpose(rng.integers(2) if kind == "flipped" else rng.integers(2, 5))


def planted(own: Set, folder: Path) -> dict[str, str]:
    """The training split with copies in `folder`. From each copy's path to its original's."""
    files, rng = (
        sorted(shutil.copytree(own.folder / "train", folder).glob("*/*")),
        np.random.default_rng(1),
    )
    originals = {}
    for number, place in enumerate(rng.choice(len(files), COPIES, False)):
        kind, file = KINDS[number % len(KINDS)], files[place]
        changed(Image.open(file), kind, rng).save(copy := file.with_name(f"{file.stem}-{kind}.png"))
        originals[copy.relative_to(folder).as_posix()] = file.relative_to(folder).as_posix()
    return originals


def copies(own: Set) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as scratch:
        originals, folder = planted(own, Path(scratch, "data")), Path(scratch, "data")
        names = [file.relative_to(folder).as_posix() for file in sorted(folder.glob("*/*"))]
        groups = {"check": homelearn.check(own.run, folder).duplicates}
        signs = (
            np.array([imagehash.phash(Image.open(folder / n)).hash.ravel() for n in names]) - 0.5
        )
        for distance in HASH_DISTANCES:
            found = members(connected_components(32 - 2 * signs @ signs.T <= distance)[1])
            groups[f"pHash within {distance}"] = [
                [names[place] for place in each] for each in found
            ]
        lab = Imagelab(str(folder), verbose=False)
        lab.find_issues({"near_duplicates": {}, "exact_duplicates": {}}, n_jobs=1, verbose=False)
        sets = [
            each for kind in ("near", "exact") for each in lab.info[f"{kind}_duplicates"]["sets"]
        ]
        groups["cleanvision"] = [
            [Path(f).relative_to(folder).as_posix() for f in each] for each in sets
        ]
        scores = [
            homelearn.evaluate(own.run, data, baselines=False)
            for data in (own.folder / "train", folder)
        ]

    def judged(found: list[list[str]]) -> dict[str, float]:
        pairs = {frozenset(pair) for each in found for pair in combinations(each, 2)}
        hits = {copy: frozenset((copy, original)) in pairs for copy, original in originals.items()}
        across = sum(len({name.partition("/")[0] for name in pair}) > 1 for pair in pairs)
        by_kind = {
            kind: np.mean([hit for copy, hit in hits.items() if kind in copy]) for kind in KINDS
        }
        shares = {"found": np.mean([*hits.values()]), "across classes": across / max(1, len(pairs))}
        return {name: round(float(share), 3) for name, share in (shares | by_kind).items()}

    held_out = {"held out, without and with them": [[s.knn_top1, s.linear_top1] for s in scores]}
    return {name: judged(found) for name, found in groups.items()} | held_out


def wrong_labels(own: Set) -> float:
    """The share of them that are among as many first suspects."""
    rows, rng = own.embedded("train"), np.random.default_rng(0)
    labels, classes = list(rows.labels), set(rows.labels)
    wrong = rng.choice(len(labels), round(WRONG_SHARE * len(labels)), False)
    for place in wrong:
        labels[place] = str(rng.choice(sorted(classes - {labels[place]})))
    first = homelearn.check(replace(rows, labels=labels)).suspect_labels[: len(wrong)]
    return round(
        len({each["path"] for each in first} & {rows.paths[p] for p in wrong}) / len(wrong), 3
    )


if __name__ == "__main__":
    run_parts("cleaning", __doc__, {"copies": copies, "wrong_labels": wrong_labels})
