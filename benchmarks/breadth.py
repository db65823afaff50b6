"""The seconds and the peak memory of every command, on few images and on many.

python benchmarks/breadth.py CIFAR10 [--counts 300 30000]

The encoder is the small one, so that the commands' own costs show, but `detect` has DINOv2.
Each includes its start-up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import timed_command

GOOD_IMAGES = 40


def linked(cifar: Path, folder: Path, count: int, pattern: str = "*/*/*") -> list[str]:
    files = sorted(cifar.glob(pattern))
    chosen = [files[p] for p in np.random.default_rng(0).choice(len(files), count, replace=False)]
    for file in chosen:
        (link := folder / file.relative_to(cifar)).parent.mkdir(parents=True, exist_ok=True)
        link.write_bytes(file.read_bytes())
    return [file.relative_to(cifar).as_posix() for file in chosen]


def costs(cifar: Path, work: Path, count: int) -> dict[str, str]:
    data, run, rows, model = (work / name for name in ("data", "run", "rows.npz", "model"))
    names, labels, table = linked(cifar, data, count), work / "labels.csv", work / "out.csv"
    labels.write_text("path,label\n" + "".join(f"{n},{n.split('/')[1]}\n" for n in names[:50]))
    good = work / "good"
    linked(cifar, good, GOOD_IMAGES, "train/ship/*")
    short = ["--no-pretrained", "--epochs=1"]
    commands = {
        "inspect": ["inspect", data],
        "train, 1 epoch": ["train", data, "--out", run, *short],
        "report": ["report", run],
        "embed": ["embed", run, data, "--out", rows],
        "embed, from the store": ["embed", run, data, "--out", rows],
        "embed --bits 64": ["embed", run, data, "--out", work / "codes.npz", "--bits=64"],
        "cluster": ["cluster", run, data, "--out", work / "clusters.csv"],
        "select": ["select", run, data, "--out", work / "todo.csv", "--count=50"],
        "predict": ["predict", run, data, "--out", table, "--labelled", labels, "--save", model],
        "predict MODEL": ["predict", model, data, "--out", table],
        "search": ["search", run, data, "--like", names[0]],
        "check": ["check", run, data, "--out", work / "check"],
        "eval": ["eval", run, data],
        "audit": ["audit", rows],
        "detect, a sixth of them": ["detect", good, data / "test", "--out", work / "verdicts"],
        "export": ["export", run, "--out", work / "export"],
    }
    return {
        name: "{seconds}, {mib:,}".format_map(timed_command(*own)) for name, own in commands.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[300, 30_000])
    given, columns = parser.parse_args(), []
    for count in given.counts:
        with tempfile.TemporaryDirectory() as work:
            columns.append(costs(given.cifar, Path(work), count))
    print("| Seconds, MiB |", " | ".join(f"{count:,} images" for count in given.counts), "|")
    for name in columns[0]:
        print(f"| `{name}` |", " | ".join(column[name] for column in columns), "|")
