"""A file is read as it describes itself."""

import io

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from images import QUICK, photographs

import homelearn
from homelearn.data.images.decode import decode, read_header
from homelearn.data.images.preprocessing import Preprocessing
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.opening import open_source
from homelearn.data.survey import survey

PICTURE = photographs(1)[0, :40]
GREY, DEEP = PICTURE[:, :, :1], PICTURE.astype(np.uint16) * 16
PALETTE = np.random.default_rng(0).integers(256, size=(3, 256), dtype=np.uint16)


def tiff(*pages, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page in pages:
            writer.write(page, **options)
    return file.getvalue()


def dicom(samples, model="MONOCHROME2", bits=12, **tags):
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(samples, model, bits)
    scan.update(tags)
    scan.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


FILES = {
    "appended pages": lambda: (tiff(*DEEP.transpose(2, 0, 1)), DEEP),
    "a preview beside it": lambda: (tiff(PICTURE[::4, ::4], PICTURE), PICTURE),
    "a last axis of one": lambda: (tiff(GREY), GREY),
    "4 bits": lambda: (tiff(GREY[:, :, 0] // 16, bitspersample=4), GREY // 16 * 17),
    "1 bit": lambda: (
        tiff(GREY[:, :, 0] > 120, photometric="miniswhite"),
        np.uint8(255) * (GREY <= 120),
    ),
    "palette": lambda: (
        tiff(GREY[:, :, 0], colormap=PALETTE * 257),
        PALETTE.T[GREY[:, :, 0]].astype(np.uint8),
    ),
    "deep inks": lambda: (tiff(np.dstack([65535 - DEEP, 0 * GREY]), photometric="separated"), DEEP),
    "deep PPM": lambda: (b"P6\n# a note\n48 40\n65535\n" + DEEP.astype(">u2").tobytes(), DEEP),
    "deep JPEG 2000": lambda: (imagecodecs.jpeg2k_encode(DEEP, reversible=True), DEEP),
    "an array": lambda: (npy(DEEP.transpose(2, 0, 1)), DEEP),
    "DICOM frames": lambda: (dicom(DEEP.transpose(2, 0, 1).copy()), DEEP),
    "DICOM in colour": lambda: (dicom(PICTURE, "RGB", 8), PICTURE),
    "DICOM where 0 is white": lambda: (dicom(4095 - DEEP[:, :, 0], "MONOCHROME1"), DEEP[:, :, :1]),
    "DICOM rescaled": lambda: (
        dicom(DEEP[:, :, 0] // 2 + 5, RescaleSlope=2, RescaleIntercept=-10),
        DEEP[:, :, :1],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_the_samples_and_the_header_are_the_clean_ones(name):
    content, clean = FILES[name]()
    samples, header = decode(content).samples, read_header(content)
    assert (np.array_equal(samples, clean), samples.dtype) == (True, clean.dtype)
    assert (header.height, header.width, header.bands, header.dtype) == (
        *clean.shape,
        clean.dtype.name,
    )


def test_heic():
    """The file is ours: 16 × 16 pixels, red above and blue below."""
    samples = decode(__file__.replace("test_formats.py", "two-colours.heic")).samples
    np.testing.assert_allclose(samples[[0, -1], 0], [[200, 30, 30], [30, 30, 200]], atol=8)


def test_pages_of_other_sizes_are_refused_and_not_dropped():
    with pytest.raises(UnreadableImage, match="several images"):
        decode(tiff(PICTURE, PICTURE[:36]))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_no_data_value_becomes_the_mean(dtype):
    content = tiff(np.array([[2, -9999], [4, -9999]], dtype), extratags=[(42113, "s", 0, "-9999")])
    assert decode(content).samples[:, 1, 0].tolist() == [3, 3]


@pytest.mark.parametrize(("is_stain", "bands"), [(True, 4), (False, 3)])
def test_alpha_is_decided_once_for_the_set(is_stain, bands):
    stain, cut_out = np.zeros((2, 40, 48, 1), np.uint8)
    stain[4:20, 4:20], stain[8:12, 8:12], cut_out[4:30, 4:30] = 120, 255, 255
    fourth = [stain] * 5 + [cut_out] if is_stain else [cut_out] * 5 + [stain]
    files = [tiff(np.dstack([PICTURE, band])) for band in fourth]
    seen = survey(open_source(files), range(6))
    reading = Preprocessing(16, seen.channels, seen.ranges, (), (), alpha=seen.alpha)
    assert {len(reading.read(file)) for file in files} == {bands, homelearn.inspect(files).bands}


def test_axes_are_told_from_the_shape_or_else_by_the_option(tmp_path):
    assert (
        decode(np.zeros((9, 9, 103))).samples.shape == decode(np.zeros((103, 9, 9))).samples.shape
    )
    cubes = np.random.default_rng(0).random((12, 20, 24, 28))
    with pytest.raises(homelearn.HomelearnError, match="--axes HWC or CHW"):
        homelearn.train(cubes, tmp_path, **QUICK)
    encoder = homelearn.load(homelearn.train(cubes, tmp_path, axes="CHW", **QUICK | {"epochs": 0}))
    assert (encoder.preprocessing.channels, len(encoder.embed(cubes))) == (20, 12)


def test_other_types_get_the_scale_that_fits_or_a_refusal():
    reading, dim = Preprocessing(40, 3, {"uint8": (0, 255)}, (), ()), PICTURE[:, :40] // 3
    for other in (dim / 255, dim.astype(np.float32), dim.astype(np.int64)):
        np.testing.assert_allclose(reading.read(other), reading.read(dim), atol=1e-6)
    with pytest.raises(UnreadableImage, match="Give floats from 0 to 1"):
        reading.read((dim - dim.mean()) / dim.std())


def test_a_large_jpeg_is_decoded_at_a_fraction_of_its_size():
    content = imagecodecs.jpeg_encode(PICTURE.repeat(35, 0).repeat(35, 1))
    reading = Preprocessing(32, 3, {"uint8": (0, 255)}, (), ())
    assert decode(content, reading.least_decoded_side).samples.shape == (350, 420, 3)
    np.testing.assert_allclose(reading.read(content), reading.prepare(decode(content)), atol=0.02)
