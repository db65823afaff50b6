"""Time and peak memory against the number of images: one epoch of `train`, then `embed`.

python benchmarks/scale.py FOLDER [--counts 50000 500000]
"""

import argparse
import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from timing import timed_command

FILES_A_FOLDER = 10_000


def write_images(folder: Path, count: int) -> None:
    """Small JPEG files, a thousand different ones over and over."""
    contents = []
    for pixels in np.random.default_rng(0).integers(256, size=(1000, 16, 16, 3), dtype=np.uint8):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG")
        contents.append(file.getvalue())
    for index in range(count):
        path = folder / str(index // FILES_A_FOLDER) / f"{index:07}.jpg"
        if index % FILES_A_FOLDER == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents[index % len(contents)])


def measure(*arguments: object) -> str:
    return "{seconds} | {mib}".format_map(timed_command(*arguments))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, which is removed afterwards")
    parser.add_argument("--counts", type=int, nargs="+", default=[50_000, 500_000])
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    print("| Images | train, s | train, MiB | embed, s | embed, MiB |\n|---|---|---|---|---|")
    for count in options.counts:
        data, run = options.folder / "data", options.folder / f"run-{count}"
        write_images(data, count)
        flags = ["--epochs=1", "--batch-size=256", "--augment=photo", "--no-pretrained"]
        training = measure("train", data, "--out", run, *flags)
        embedding = measure("embed", run, data, "--out", options.folder / "embeddings.parquet")
        print(f"| {count:,} | {training} | {embedding} |", flush=True)
        shutil.rmtree(data)
    shutil.rmtree(options.folder)
