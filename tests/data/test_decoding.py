import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from images import save
from PIL import Image

from homelearn.data.images.decode import decode, read_header
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.opening import open_source
from homelearn.data.survey import survey

COLOUR = np.full((32, 48, 3), 255, np.uint8)
COLOUR[:16, :16], COLOUR[16:, 32:], COLOUR[:16, 32:] = (200, 30, 30), (20, 60, 220), (0, 0, 0)
GREY = COLOUR[:, :, 0]
OPAQUE = np.where((COLOUR == 255).all(2), 0, 255).astype(np.uint8)
JUNK = np.where(OPAQUE[:, :, None], COLOUR, 77).astype(np.uint8)


def pixels(item, **options):
    return decode(item, **options).samples


def deep(samples):
    return samples.astype(np.uint16) * 257


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def exif_rotated(path):
    save(path, np.rot90(COLOUR).copy(), format="JPEG", exif=exif_of(6), quality=98, subsampling=0)


def palette(path):
    image = Image.fromarray(JUNK).quantize()
    image.save(path, "PNG", transparency=image.getpixel((20, 20)))


WRITERS = {
    "colour-exif.jpg": exif_rotated,
    "colour-cmyk.jpg": lambda p: Image.fromarray(COLOUR).convert("CMYK").save(p, quality=98),
    "colour-cmyk.tif": lambda p: Image.fromarray(COLOUR).convert("CMYK").save(p),
    "colour-palette.png": palette,
    "colour-palette.tif": lambda p: Image.fromarray(COLOUR).quantize().save(p),
    "colour-alpha.png": lambda p: save(p, np.dstack([JUNK, OPAQUE])),
    "colour-alpha.tif": lambda p: save(p, np.dstack([JUNK, OPAQUE])),
    "colour-alpha-16.png": lambda p: p.write_bytes(
        imagecodecs.png_encode(deep(np.dstack([JUNK, OPAQUE])))
    ),
    "colour-png-named.JPG": lambda p: save(p, COLOUR, format="PNG"),
    "colour.webp": lambda p: save(p, COLOUR, lossless=True),
    "colour-16.png": lambda p: p.write_bytes(imagecodecs.png_encode(deep(COLOUR))),
    "colour-16-lzw.tif": lambda p: tifffile.imwrite(p, deep(COLOUR), compression="lzw"),
    "colour-planar.tif": lambda p: tifffile.imwrite(
        p, COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "colour-turned.tif": lambda p: tifffile.imwrite(
        p, np.rot90(deep(COLOUR)), extratags=[(274, "H", 1, 6)]
    ),
    "grey-16.png": lambda p: save(p, deep(GREY)),
    "grey-big-endian.tif": lambda p: tifffile.imwrite(p, deep(GREY), byteorder=">"),
    "grey-inverted.tif": lambda p: tifffile.imwrite(p, deep(255 - GREY), photometric="miniswhite"),
    "grey-float.tif": lambda p: tifffile.imwrite(p, GREY / np.float32(255)),
}
EIGHT_BIT = Preprocessing(16, 3, {"uint8": (0, 255)}, (), ())


@pytest.mark.parametrize("name", WRITERS)
def test_awkward_files_give_the_clean_pixels(name, tmp_path):
    WRITERS[name](tmp_path / name)
    clean = decode(COLOUR if name.startswith("colour") else GREY)
    error = EIGHT_BIT.prepare(decode(tmp_path / name)) - EIGHT_BIT.prepare(clean)
    assert np.abs(error).max() < (0.02 if name.endswith(".jpg") else 0.005)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_and_png_orientations_agree(orientation, tmp_path):
    save(tmp_path / "a.png", COLOUR, exif=exif_of(orientation))
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(pixels(tmp_path / "a.tif"), pixels(tmp_path / "a.png"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_header_has_the_upright_size_and_decodes_nothing(
    suffix, orientation, tmp_path, monkeypatch
):
    path = save(tmp_path / f"a.{suffix}", COLOUR, exif=exif_of(orientation))
    size = (48, 32) if orientation > 4 else (32, 48)
    assert pixels(path).shape[:2] == size
    with Image.open(path) as image:
        monkeypatch.setattr(type(image), "load", None)
        for header in (read_header(path), read_header(image)):
            assert (header.height, header.width) == size


def test_the_header_of_a_png_without_exif_decodes_nothing(tmp_path, monkeypatch):
    path = save(tmp_path / "a.png", COLOUR)
    monkeypatch.setattr("PIL.PngImagePlugin.PngImageFile.load", None)
    assert read_header(path).height == 32


@pytest.mark.parametrize(
    ("orientation", "reduced", "full"),
    [(1, (257, 385), (1025, 1537)), (6, (385, 257), (1537, 1025))],
)
def test_a_jpeg_decoded_at_reduced_size_keeps_its_full_size(orientation, reduced, full, tmp_path):
    path = save(tmp_path / "a.jpg", np.zeros((1025, 1537, 3), np.uint8), exif=exif_of(orientation))
    raster = decode(path, at_least=256)
    assert raster.samples.shape[:2] == reduced
    assert raster.full_size == decode(raster).full_size == decode(path).full_size == full
    assert survey(open_source([path]), [0]).side == 1537


@pytest.mark.parametrize("name", WRITERS)
def test_the_full_size_is_otherwise_that_of_the_samples(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert decode(tmp_path / name, at_least=256).full_size == (32, 48)


@pytest.mark.parametrize("name", ["colour-exif.jpg", "colour-16-lzw.tif"])
def test_a_tile_has_the_size_of_the_tile(name, tmp_path):
    WRITERS[name](tmp_path / name)
    tiles = open_source(tmp_path / name, tile=20)
    assert {decode(tile).full_size for tile in tiles.fetch(range(len(tiles)))} == {(20, 20)}


def test_sixteen_bit_colour_keeps_its_low_byte(tmp_path):
    samples = np.random.default_rng(0).integers(4096, size=(8, 8, 3), dtype=np.uint16)
    assert np.array_equal(pixels(imagecodecs.png_encode(samples)), samples)


@pytest.mark.parametrize(
    ("bands", "axes", "options"),
    [
        (5, (0, 1, 2), {"photometric": "minisblack", "planarconfig": "contig"}),
        (5, (2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate"}),
        (5, (2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (5, (2, 0, 1), {}),
        (5, (0, 1, 2), {}),
        (4, (0, 1, 2), {}),
    ],
)
def test_every_band_of_a_tiff_is_kept(bands, axes, options, tmp_path):
    samples = np.random.default_rng(0).integers(4096, size=(20, 24, bands), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "bands.tif", samples.transpose(axes), **options)
    assert np.array_equal(pixels(tmp_path / "bands.tif"), samples)


def test_twelve_bit_data_fills_the_range_and_a_hot_pixel_is_not_clipped():
    images = np.random.default_rng(0).integers(4096, size=(6, 64, 64), dtype=np.uint16)
    images[0, 0, 0] = 65535
    seen = survey(open_source(images), range(6))
    assert seen.ranges == {"uint16": (0, 4095)}
    assert seen.mean[0] == pytest.approx(0.5, abs=0.02)
    preprocessing = Preprocessing(64, 1, seen.ranges, seen.mean, seen.std)
    assert preprocessing.prepare(decode(images[0])).max() == pytest.approx(65535 / 4095)
    assert preprocessing.prepare(decode(np.full((8, 8), 255, np.uint8))).max() == 1


def test_missing_values_in_a_float_image_become_its_mean():
    assert pixels(np.array([[1.0, np.nan], [3.0, -3.4e38]]))[:, 1, 0].tolist() == [2, 2]


def test_tensors_and_arrays_may_have_their_bands_at_either_end():
    assert np.array_equal(pixels(torch.from_numpy(COLOUR).permute(2, 0, 1)), pixels(COLOUR))


def huge_png(side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"") + chunk(b"IEND", b"")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (imagecodecs.jpeg_encode(COLOUR)[:-200], "runcated"),
        (huge_png(13_000), "150 megapixels"),
        (huge_png(60_000), "150 megapixels"),
    ],
    ids=["empty", "text", "truncated", "huge", "vast"],
)
def test_broken_files_say_why(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        pixels(content)


def test_a_truncated_tiff_is_unreadable():
    with pytest.raises(UnreadableImage):
        pixels(imagecodecs.tiff_encode(deep(COLOUR))[:3000])
