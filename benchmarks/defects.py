"""`homelearn detect` on the five sets, and its false alarms. It continues.

python benchmarks/defects.py DATA [--sets NAME...] [--parts PART...]
python benchmarks/defects.py                                            only print the tables
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from defect_sets import SETS, Parts, run_parts
from timing import timed_command

import homelearn
from homelearn.data.images.fingerprint import digest_of
from homelearn.embeddings import detecting
from homelearn.fitting import detector

DRAWS = {40: 3, 120: 2}
DEFECTS_PLANTED = 3
_described: dict = {}


@contextmanager
def remembering(own: Parts) -> Iterator[None]:
    """An image of a set passes the backbone once, however often it is drawn."""
    if own not in _described:
        _described.clear()
    known = _described.setdefault(own, {})
    describe = detecting.describe

    def remembered(encoder, tiles):
        key = digest_of(np.asarray(tiles)), tiles.shape
        if key not in known:
            known[key] = describe(encoder, tiles)
        return known[key]

    with (
        mock.patch.object(detecting, "describe", remembered),
        mock.patch.object(detector, "describe", remembered),
    ):
        yield


def detected(own: Parts, good: list[Path], files: list[Path], **options):
    with remembering(own):
        return homelearn.detect(good, files, **options)


def scores(count: int, own: Parts) -> list[float]:
    """The AUROC, the pixel average precision, and the shares of good and defective that fail."""
    found = detected(own, own.good(count), own.tested)
    is_good = np.array([file.parent.name == "good" for file in own.tested])
    shares = [
        round(100 * float(np.mean(found.failed, where=each)), 1) for each in (is_good, ~is_good)
    ]
    return own.scored(found.scores, found.maps) + shares


def false_alarms(count: int, rate: float, own: Parts) -> list[list[int]]:
    """For each draw from all good images: how many of the others fail, and how many they are."""
    files = sorted(own.folder.glob("*/good/*"))
    counts = []
    for draw in range(DRAWS[count]):
        shuffled = [files[place] for place in np.random.default_rng(draw).permutation(len(files))]
        found = detected(own, shuffled[:count], shuffled[count:], false_alarms=rate)
        counts.append([sum(found.failed), len(found.failed)])
    return counts


def planted(own: Parts) -> dict[str, float]:
    """With defective images among 40 good ones. They are scored as if they were held out."""
    defective = [file for file in own.tested if file.parent.name != "good"]
    drawn = np.random.default_rng(0).permutation(len(defective))[:DEFECTS_PLANTED]
    among = [defective[place] for place in drawn]
    found = detected(own, own.good(40) + among, own.tested)
    named = sum(str(file) in found.suspects for file in among)
    area, _ = own.scored(found.scores, found.maps)
    return {"auroc": area, "named": named, "others_named": len(found.suspects) - named}


def cost(own: Parts) -> dict[str, float]:
    """Of the command that fits 40 images, saves the model and judges one image."""
    with TemporaryDirectory() as scratch:
        good, out, model = (Path(scratch, name) for name in ("good", "out", "model"))
        good.mkdir()
        for file in own.good(40):
            (good / file.name).symlink_to(file)
        found = timed_command("detect", good, own.tested[0], "--out", out, "--save", model)
        return found | {"mb": round(sum(file.stat().st_size for file in model.iterdir()) / 1e6)}


def table(results: dict[str, dict]) -> str:
    """A cell is the image AUROC / the pixel average precision."""
    names = {name for own in results.values() for name in own if name.rpartition(" ")[2].isdigit()}
    lines = [["", *SETS, "Mean"], ["---"] * (len(SETS) + 2)]
    for name in sorted(names, key=lambda name: (int(name.split()[-1]), name)):
        rows = [results[each].get(name, [np.nan] * 2)[:2] for each in SETS]
        lines.append([name, *(f"{a:.1f} / {b:.1f}" for a, b in [*rows, np.mean(rows, 0)])])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parts = {f"homelearn, {count}": partial(scores, count) for count in (40, 5, 120)}
    parts["alarms at 5%"] = partial(false_alarms, 40, 0.05)
    parts["alarms at 1%"] = partial(false_alarms, 120, 0.01)
    print(table(run_parts(__doc__, parts | {"planted": planted, "cost": cost})))
