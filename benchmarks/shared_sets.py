"""The five sets with the default's runs, which `adapting.py` leaves in WORK; stored results."""

import argparse
import io
import json
import subprocess
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import homelearn
from homelearn.core.files import write_whole
from homelearn.embeddings.rows import Embeddings
from homelearn.runs.folder import Run

FIVE = ("blood", "eurosat", "grocery", "radar", "textures")
SIX = (*FIVE, "steel")
ANCHORED_A_CLASS = 60
RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Set:
    name: str
    folder: Path
    run: Run

    def embedded(self, split: str | None = None) -> Embeddings:
        whole = homelearn.embed(self.run, self.folder)
        return subset(whole, np.flatnonzero([split in (None, own) for own in whole.splits]))

    def anchored(self) -> tuple[Embeddings, np.ndarray]:
        """The test images and some training images: our rows, and the published backbone's."""
        whole = self.embedded()
        is_test, most = np.equal(whole.splits, "test"), ANCHORED_A_CLASS * len(set(whole.labels))
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(~is_test))[:most]
        own = subset(whole, np.union1d(drawn, np.flatnonzero(is_test)))
        if not (file := self.run.path.parent / "anchor.npy").exists():
            published = homelearn.load(self.run, initial=True)
            np.save(file, published.embed([self.folder / path for path in own.paths]))
        return own, np.load(file)


def subset(whole: Embeddings, places: np.ndarray) -> Embeddings:
    lists = {k: [v[place] for place in places] for k, v in whole.items() if k != "embeddings"}
    return replace(whole, embeddings=whole.embeddings[places], **lists)


def release_source(folder: Path) -> Path:
    """That of release 0.2.0, unpacked in `folder`."""
    archive = subprocess.check_output(["git", "archive", "06d42eb", "src"], cwd=RESULTS.parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def given_sets(doc: str, parts: list[str], sets: tuple = FIVE) -> tuple[list[Set], list[str]]:
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    runs = {name: Run(given.work / name / "default") for name in given.sets}
    return [Set(name, given.data / name, run) for name, run in runs.items()], given.parts


def stored(study: str) -> dict[str, dict]:
    file = RESULTS / f"{study}.json"
    return json.loads(file.read_text()) if file.exists() else {}


def store(study: str, name: str, found: dict) -> None:
    """Another part may be running beside this one, so the file is read again."""
    results = stored(study)
    results.setdefault(name, {}).update(found)
    write_whole(RESULTS / f"{study}.json", json.dumps(results) + "\n")
    print(name, found, flush=True)


def run_parts(study: str, doc: str, parts: dict, names: tuple = FIVE) -> dict[str, dict]:
    """Each part for each set, unless its result is stored. Delete that to repeat it."""
    sets, wanted = given_sets(doc, list(parts), names)
    for own in sets:
        for part in wanted:
            if part not in stored(study).get(own.name, {}):
                store(study, own.name, {part: parts[part](own)})
    return stored(study)
