"""The default in float32, as on a CPU without bfloat16: its wait and its scores.

python benchmarks/wait.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

`turns` trains release 0.2.0 and the default in turn, on 200 of a set's images and on all.
"""

import shutil
from pathlib import Path

import numpy as np
from adapting import timed_training, trained
from shared_sets import SIX, Set, release_source, run_parts

from homelearn.runs.folder import Run

FEW = 200
FLOAT32 = "--precision=float32"


def default(own: Set) -> dict:
    found = trained(own.folder, own.run, FLOAT32)
    return found | {
        "images": own.run.manifest().images,
        "views": own.run.settings.adapter.cached_views,
    }


def few_of(own: Set) -> Path:
    folder = own.run.path.with_name("few")
    files = sorted(own.folder.glob("train/*/*"))
    for file in np.random.default_rng(0).choice(files, FEW, replace=False):
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.parent.name / file.name)
    return folder


def turns(own: Set) -> dict:
    run = Run(own.run.path.with_name("turn"))
    sources = {"release": release_source(own.run.path.parent), "default": None}
    return {
        size: {
            name: timed_training(data, run, FLOAT32, source=source)["seconds"]
            for name, source in sources.items()
        }
        for size, data in (("few", few_of(own)), ("all", own.folder))
    }


if __name__ == "__main__":
    run_parts("wait", __doc__, {"default": default, "turns": turns}, SIX)
