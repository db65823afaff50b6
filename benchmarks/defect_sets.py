"""The five sets of defects, and scores that owe nothing to the code that they measure."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from shared_sets import store, stored
from sklearn.metrics import average_precision_score, roc_auc_score

SETS = ("bottle", "screw", "tyre", "commutator", "juice")
# Masks are compared at a third of their size.
REDUCTION = 3


@dataclass(frozen=True)
class Parts:
    folder: Path

    def good(self, count: int, seed: int = 1) -> list[Path]:
        """Settings were chosen with the seed 0."""
        files = sorted(self.folder.glob("train/good/*"))
        return [files[place] for place in np.random.default_rng(seed).permutation(120)[:count]]

    @property
    def tested(self) -> list[Path]:
        return sorted(self.folder.glob("test/*/*"))

    def mask(self, file: Path) -> np.ndarray:
        size = [side // REDUCTION for side in Image.open(file).size]
        mask = np.zeros(size[::-1], bool)
        for path in self.folder.glob(f"ground_truth/{file.parent.name}/{file.stem}*"):
            mask |= np.asarray(Image.open(path).convert("L").resize(size, Image.NEAREST)) > 0
        return mask

    def scored(self, scores: Sequence[float], maps: Sequence[np.ndarray]) -> list[float]:
        """The image AUROC and the pixel average precision, in percent."""
        masks = [self.mask(file) for file in self.tested]
        values = [
            np.ravel(Image.fromarray(own).resize(mask.shape[::-1], Image.BILINEAR))
            for own, mask in zip(maps, masks, strict=True)
        ]
        area = roc_auc_score([file.parent.name != "good" for file in self.tested], scores)
        pixels = np.concatenate([mask.ravel() for mask in masks])
        precision = average_precision_score(pixels, np.concatenate(values))
        return [round(100 * area, 1), round(100 * precision, 1)]


def run_parts(doc: str, parts: dict[str, Callable[[Parts], object]]) -> dict[str, dict]:
    """Each part for each set, unless its result is stored. Delete that to repeat it."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    for name in given.sets if given.data else ():
        for part in given.parts:
            if part not in stored("defects").get(name, {}):
                store("defects", name, {part: parts[part](Parts(given.data / name))})
    return stored("defects")
