"""Reading data: each kind of source beside a folder, `inspect`, tiles, large JPEGs and limits.

python benchmarks/intake.py [--only sources decoders inspect tiles jpeg limits]
"""

import argparse
import io
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import tifffile
import torch
from PIL import Image
from timing import interleaved, ratio, timed_command

import homelearn

CPU, FILES_A_FOLDER = torch.device("cpu"), 10_000
HEIC = Path(__file__).parents[1] / "tests" / "data" / "two-colours.heic"


def pictures(count: int, side: int, seed: int = 0) -> np.ndarray:
    """Smooth, with some grain."""
    rng = np.random.default_rng(seed)
    coarse = torch.from_numpy(rng.uniform(30, 220, (count, 3, 4, 4))).float()
    smooth = torch.nn.functional.interpolate(coarse, side, mode="bilinear").permute(0, 2, 3, 1)
    return smooth.byte().numpy() + rng.integers(12, size=smooth.shape, dtype=np.uint8)


def write_images(folder: Path, count: int, side: int = 16) -> np.ndarray:
    for index, image in enumerate(images := pictures(count, side)):
        if index % FILES_A_FOLDER == 0:
            (own := folder / str(index // FILES_A_FOLDER)).mkdir(parents=True)
        (own / f"{index:06}.jpg").write_bytes(imagecodecs.jpeg_encode(np.ascontiguousarray(image)))
    return images


def small_encoder(work: Path) -> Path:
    return homelearn.train(pictures(64, 64), work / "run", encoder="small", epochs=0).path


def sources(work: Path) -> None:
    images, encoder = (
        write_images(folder := work / "data", 4000, 64),
        homelearn.load(small_encoder(work)),
    )
    given = {"folder": folder} | {
        k: shutil.make_archive(work / "all", k, folder) for k in ("zip", "tar", "gztar")
    }
    given["list of paths"] = files = sorted(folder.glob("*/*"))
    given |= {name: work / name for name in ("shards", "x.h5", "arrays")}
    given["shards"].mkdir()
    given["arrays"].mkdir()
    for shard in range(4):
        with tarfile.open(given["shards"] / f"train-{shard:06}.tar", "w") as archive:
            for file in files[shard::4]:
                archive.add(file, file.name)
                (label := tarfile.TarInfo(f"{file.stem}.cls")).size = 1
                archive.addfile(label, io.BytesIO(b"0"))
    with h5py.File(given["x.h5"], "w") as file:
        file["images"] = images
    for index, image in enumerate(images):
        np.save(given["arrays"] / f"{index}.npy", image)
    seconds = interleaved(
        {name: partial(encoder.embed, own) for name, own in given.items()}, 2, CPU
    )
    print({name: round(ratio(own, seconds["folder"]), 2) for name, own in seconds.items()})


def decoders(work: Path) -> None:
    """The HEIC library only decodes, so every file holds the one picture that the tests have."""
    pillow_heif.register_heif_opener()
    encoder, picture = homelearn.load(small_encoder(work)), Image.open(HEIC)
    picture.save(work / "jpg", "JPEG")
    shutil.copy(HEIC, work / "heic")
    (scan := pydicom.Dataset()).SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.asarray(picture), "RGB", 8)
    scan.save_as(work / "dcm", enforce_file_format=True)
    decode = {
        "dcm": lambda f: pydicom.dcmread(f).pixel_array,
        "heic": lambda f: Image.open(f).load(),
    }
    files = {
        kind: [shutil.copy(work / kind, work / f"{n}.{kind}") for n in range(2000)]
        for kind in ("jpg", *decode)
    }
    contestants = {kind: partial(encoder.embed, own) for kind, own in files.items()}
    contestants |= {f"{k} alone": lambda k=k: [*map(decode[k], files[k])] for k in decode}
    seconds = interleaved(contestants, 3, CPU)
    for kind in decode:
        ours = np.subtract(seconds[kind], seconds[f"{kind} alone"]).tolist()
        shares = (f"{ratio(own, seconds['jpg']):.2f}" for own in (seconds[kind], ours))
        print(kind, "with and without its decoder's time:", *shares)


def inspect(work: Path) -> None:
    write_images(work, 100_000)
    print("inspect on 100,000 files:", timed_command("inspect", work))


def tiles(work: Path) -> None:
    """A slide on glass, of which about a third is tissue."""
    tissue, glass = pictures(64, 256), np.full((256, 256, 3), 242, np.uint8)
    stored = [
        imagecodecs.zlib_encode(np.ascontiguousarray(tile))
        for tile in (*tissue[:20], *[glass] * 41)
    ]
    for side in (16_384, 51_968):
        content = (stored[place % len(stored)] for place in range((side // 256) ** 2))
        options = {"shape": (side, side, 3), "dtype": "uint8", "tile": (256, 256), "bigtiff": True}
        tifffile.imwrite(slide := work / "slide.tif", content, compression="zlib", **options)
        flags = ["--out", run := work / str(side), "--tile=256", "--no-pretrained", "--epochs=1"]
        print(side, "train:", timed_command("train", slide, *flags), flush=True)
        print(
            side, "embed:", timed_command("embed", run, slide, "--out", work / "e.npz"), flush=True
        )


def jpeg(work: Path) -> None:
    encoder, files = homelearn.load(small_encoder(work)), [work / f"{n}.jpg" for n in range(16)]
    grain = np.tile(pictures(1, 1000)[0], (3, 4, 1))
    for file in files:
        Image.fromarray(grain).save(file, quality=90)

    def whole() -> object:
        return [np.asarray(Image.open(file)).shape for file in files]

    seconds = interleaved({"whole": whole, "embed": partial(encoder.embed, files)}, 3, CPU)
    print(
        f"12 megapixels, embedded to decoded whole: {ratio(seconds['embed'], seconds['whole']):.2f}"
    )


def limits(work: Path) -> None:
    with zipfile.ZipFile(work / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(5):
            archive.writestr(f"{number}.png", bytes(2**28))
    with tarfile.open(work / "bomb.tar.gz", "w:gz", compresslevel=1) as archive:
        (member := tarfile.TarInfo("a.png")).size = 2**29 + 1
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    (work / "vast.bmp").write_bytes(
        b"BM" + struct.pack("<IIIIiiHH", 0, 0, 54, 40, 10**6, 10**6, 1, 24) + bytes(24)
    )
    capped = "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**31,) * 2); "
    capped += "from homelearn.cli.main import main; sys.exit(main())"
    for file in sorted(work.iterdir()):
        began, command = time.monotonic(), ["train", file, "--out", work / "run", "--no-pretrained"]
        done = subprocess.run(
            [sys.executable, "-c", capped, *command], capture_output=True, timeout=60
        )
        print(f"{time.monotonic() - began:.0f} s:", done.stderr.decode().strip())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sources, decoders, inspect, tiles, jpeg, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as work:
            parts[name](Path(work))
