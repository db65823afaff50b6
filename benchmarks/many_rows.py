"""The tasks on up to a million ready embeddings.

python benchmarks/many_rows.py EMBEDDINGS.npz [--only commands million classes]

Each row mixes three of that file's, which lie in one folder, and adds noise.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import timed_command

import homelearn
from homelearn.tasks.index import nearest
from homelearn.tasks.unit_rows import UnitRows

QUERIES, LABELS = 100, 50


def write_rows(real: Path, out: Path, count: int) -> list[str]:
    seeds, rng = np.load(real), np.random.default_rng(0)
    folders, table = np.array([path.split("/")[-2] for path in seeds["paths"]]), seeds["embeddings"]
    rows = np.lib.format.open_memmap(
        out.with_suffix(".npy"), "w+", np.float32, (count, table.shape[1])
    )
    names = []
    for block, folder in enumerate(rng.choice(folders, count // 500)):
        mixed = (
            np.float32([0.8, 0.45, 0.3])
            @ table[rng.choice(np.flatnonzero(folders == folder), (500, 3))]
        )
        rows[block :: count // 500] = mixed + 0.4 * table.std() * rng.standard_normal(
            mixed.shape, np.float32
        )
        names.append(folder)
    paths = [f"{names[place % len(names)]}/{place}.jpg" for place in range(count)]
    np.savez(out, embeddings=rows, paths=paths)
    out.with_suffix(".npy").unlink()
    return paths


def commands(real: Path, work: Path) -> None:
    for count in (10_000, 100_000):
        paths, out = write_rows(real, file := work / "rows.npz", count), work / f"{count}.csv"
        rows = (f"{path},{path.split('/')[0]},random\n" for path in paths[:: count // LABELS + 1])
        (labels := work / "labels.csv").write_text("path,label,label_source\n" + "".join(rows))
        for name, *flags in (
            ["cluster"],
            ["select", f"--count={LABELS}"],
            ["predict", "--labelled", labels],
        ):
            print(
                f"{name} on {count:,}:", timed_command(name, file, "--out", out, *flags), flush=True
            )
            out.unlink()


def million(real: Path, work: Path) -> None:
    paths = write_rows(real, file := work / "rows.npz", 10**6)
    print("check:", timed_command("check", file, "--out", work / "check"), flush=True)
    for when in ("building its index", "later"):
        print(f"search, {when}:", timed_command("search", file, "--like", paths[0]), flush=True)
    places, seconds, found = range(0, len(paths), len(paths) // QUERIES + 1), [], []
    for place in places:
        began = time.perf_counter()
        found.append(homelearn.search(file, like=paths[place], count=11).results[0])
        seconds.append(time.perf_counter() - began)
    rows = UnitRows(table := np.load(file)["embeddings"], torch.zeros(table.shape[1]))
    parts = [nearest(rows[list(places)], rows[block], 11)[0] for block in rows.blocks()]
    tenth = torch.cat(parts, 1).topk(11).values[:, -1].tolist()
    hits = [
        m["similarity"] > least - 1e-5
        for own, least in zip(found, tenth, strict=True)
        for m in own[1:]
    ]
    print(f"A query: {1000 * statistics.median(seconds):.1f} ms, recall {np.mean(hits):.1%}")


def classes(real: Path, work: Path) -> None:
    """`eval` with 1,000 classes of 6 tiny images."""
    images = np.random.default_rng(0).integers(256, size=(6000, 16, 16, 3), dtype=np.uint8)
    images = images // 2 + np.tile(images[:1000], (6, 1, 1, 1)) // 2
    np.savez(data := work / "classes.npz", images=images, labels=np.arange(6000) % 1000)
    timed_command("train", data, "--out", work / "run", "--encoder=small", "--epochs=1")
    print("eval:", timed_command("eval", work / "run", data))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, million, classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as work:
            parts[name](given.embeddings, Path(work))
