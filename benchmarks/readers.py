"""Our samples and times beside those of OpenSlide, rasterio and pydicom with its own plugins.

pip install openslide-python openslide-bin rasterio pylibjpeg[libjpeg,openjpeg] pyjpegls
python benchmarks/readers.py

The slides and scenes are generated. The scans are those that come with pydicom.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import pydicom
import rasterio
import tifffile
import torch
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from timing import interleaved, ratio

from homelearn.data.images.decode import decode
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Box

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import scans
from images import photographs

SIDE = 2048
TILE = 224
ROUNDS = 5


def by_openslide(path: Path, boxes: list[Box]) -> list[np.ndarray]:
    with openslide.OpenSlide(path) as slide:
        return [np.asarray(slide.read_region(box[:2], 0, box[2:]).convert("RGB")) for box in boxes]


def by_rasterio(path: Path, boxes: list[Box]) -> list[np.ndarray]:
    with rasterio.open(path) as scene:
        windows = (rasterio.windows.Window(*box) for box in boxes)
        return [scene.read(window=window, masked=True).transpose(1, 2, 0) for window in windows]


def by_pydicom(path: Path) -> np.ndarray:
    scan = pydicom.dcmread(path)
    is_palette = scan.PhotometricInterpretation == "PALETTE COLOR"
    values = (apply_color_lut if is_palette else apply_modality_lut)(scan.pixel_array, scan)
    frames = values.reshape(-1, scan.Rows, scan.Columns, 3 if is_palette else scan.SamplesPerPixel)
    return np.concatenate(list(frames), 2)


def write_with_gdal(path: Path, image: np.ndarray, has_data: np.ndarray | None, **options) -> Path:
    layout = {"width": SIDE, "height": SIDE, "count": image.shape[2], "dtype": image.dtype}
    with rasterio.open(path, "w", "GTiff", tiled=True, **layout, **options) as scene:
        scene.write(image.transpose(2, 0, 1))
        if has_data is not None:
            scene.write_mask(has_data)
        scene.build_overviews([2, 4])
    return path


def tiled_files(folder: Path) -> dict[str, tuple[Path, Callable]]:
    image = photographs(1, SIDE)[0]
    has_data = np.tri(SIDE, dtype=bool)
    heights = np.where(has_data, 1000.0 + image[:, :, 0], scans.NO_DATA).astype(np.float32)
    options = {"tile": (256, 256), "description": "Aperio Image Library", "metadata": None}
    tifffile.imwrite(jpeg := folder / "jpeg.svs", image, compression="jpeg", **options)
    sparse = {"nodata": scans.NO_DATA, "sparse_ok": True, "compress": "deflate"}
    bands = 40 * np.tile(image, 4).astype(np.uint16)
    return {
        "Aperio, JPEG": (jpeg, by_openslide),
        "Aperio, JPEG 2000": (scans.write_aperio(folder / "j2k.svs", image, 256), by_openslide),
        "GeoTIFF, sparse": (
            write_with_gdal(folder / "sparse.tif", heights[:, :, None], None, **sparse),
            by_rasterio,
        ),
        "GeoTIFF, with a mask": (
            write_with_gdal(folder / "masked.tif", image, has_data, compress="deflate"),
            by_rasterio,
        ),
        "GeoTIFF, 12 bands": (
            write_with_gdal(folder / "bands.tif", bands, None, compress="lzw", interleave="band"),
            by_rasterio,
        ),
    }


def report(title: str, ours: Callable[[], list], theirs: Callable[[], list]) -> None:
    pairs = zip(ours(), theirs(), strict=True)
    gap = max(np.ma.filled(np.abs(our.astype(float) - their), 0).max() for our, their in pairs)
    seconds = interleaved({"ours": ours, "theirs": theirs}, ROUNDS, torch.device("cpu"))
    print(f"| {title} | {gap:g} | {ratio(seconds['ours'], seconds['theirs']):.2f} |", flush=True)


def compare_tiles(title: str, path: Path, peer: Callable) -> None:
    source = open_source(path, TILE)

    def ours() -> list[np.ndarray]:
        return [decode(item).samples for item in source.fetch(range(len(source)))]

    report(
        f"{title}: {len(source)} tiles", ours, partial(peer, path, [t.box for t in source.tiles])
    )


def compare_scans() -> None:
    read = []
    for path in sorted(Path(pydicom.__file__).parent.glob("data/test_files/*.dcm")):
        try:
            by_pydicom(path)
        except Exception:
            continue
        try:
            decode(path)
            read.append(path)
        except UnreadableImage as error:
            print(f"Only pydicom reads {path.name}: {error}")
    # Padding is ours to fill, so it is left out of the comparison.
    plain = [path for path in read if "PixelPaddingValue" not in pydicom.dcmread(path)]
    report(
        f"DICOM: {len(plain)} files",
        lambda: [decode(path).samples for path in plain],
        lambda: [by_pydicom(path) for path in plain],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Files | Greatest difference | Our time over theirs |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, (path, peer) in tiled_files(Path(folder)).items():
            compare_tiles(title, path, peer)
    compare_scans()
