"""Slides, scenes and scans give their true samples, whole and by tile, or a plain refusal."""

import os
import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
import scans
import tifffile
from images import QUICK, photographs
from pydicom import uid

import homelearn
from homelearn.core import stamps
from homelearn.data.images.decode import decode
from homelearn.data.images.raster import UnreadableImage
from homelearn.data.sources.opening import open_source

SCENE, OTHER = photographs(2, 128)
GREY = 12 * SCENE[:, :, 0].astype(np.uint16) + 200


def tiles_of(path):
    source = open_source(path, 64)
    items = source.fetch(range(len(source)))
    return {n.split("#")[1]: decode(i).samples for n, i in zip(source.names, items, strict=True)}


def assert_read_as(path, expected, within=0):
    assert np.abs(decode(path).samples.astype(float) - expected).max() <= within
    assert np.abs(tiles_of(path)["x=64,y=0"].astype(float) - expected[:64, 64:]).max() <= within


def test_an_aperio_slide_has_its_colours(tmp_path):
    assert_read_as(scans.write_aperio(tmp_path / "a.svs", SCENE), SCENE, within=3)


def test_sparse_blocks_and_masked_pixels_are_no_data(tmp_path):
    heights = np.full((128, 128), scans.NO_DATA, np.float32)
    heights[:, :32] = GREY[:, :32]
    has_data = heights != scans.NO_DATA
    sparse = scans.write_sparse(tmp_path / "sparse.tif", heights)
    masked = scans.write_masked(tmp_path / "masked.tif", SCENE * has_data[:, :, None], has_data)
    for path, image in ((sparse, GREY[:, :, None]), (masked, SCENE)):
        tiles = tiles_of(path)
        assert list(tiles) == ["x=0,y=0", "x=0,y=64"]
        assert np.array_equal(tiles["x=0,y=0"][:, :32], image[:64, :32])
        assert np.allclose(tiles["x=0,y=0"][:, 32:], image[:64, :32].mean((0, 1)), atol=0.5)
        assert np.allclose(decode(path).samples[:, 32:], image[:, :32].mean((0, 1)), atol=0.5)


def test_an_ome_set_gives_one_image_for_each_position(tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    scans.write_ome_set(data, [SCENE, OTHER])
    found = homelearn.inspect(data)
    assert (found.images, found.bands, len(found.skipped)) == (2, 3, 4)
    assert_read_as(data / "00.ome.tif", SCENE)
    assert_read_as(data / "12.ome.tif", OTHER)

    monkeypatch.setattr(stamps, "_SETTLED_SECONDS", 0)
    run = homelearn.train(photographs(12, 16), tmp_path / "run", **QUICK)
    before = homelearn.embed(run, data).embeddings
    scans.write_ome_set(tmp_path, [OTHER, OTHER])
    shutil.copy(tmp_path / "02.ome.tif", data)
    assert (homelearn.embed(run, data).embeddings != before).any(1).tolist() == [True, False]

    os.remove(data / "01.ome.tif")
    for item in (data / "00.ome.tif", (data / "10.ome.tif").read_bytes()):
        with pytest.raises(UnreadableImage, match="other files"):
            decode(item)


def test_an_ome_set_with_a_companion_and_its_fingerprint(tmp_path):
    scans.write_ome_set(tmp_path, [SCENE, OTHER], companion=True)
    source = open_source(tmp_path)
    assert source.names == ["00.ome.tif", "10.ome.tif"]
    assert_read_as(tmp_path / "10.ome.tif", OTHER)
    before = source.fingerprint()
    with (tmp_path / "12.ome.tif").open("ab") as file:
        file.write(b"0")
    assert open_source(tmp_path).fingerprint() != before


def test_a_height_of_0_is_data_where_the_lowest_float_is_none(tmp_path):
    lowest = float(np.finfo(np.float32).min)
    heights = np.float32([[0, 10, lowest]] * 4)
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, repr(lowest), True)])
    assert decode(tmp_path / "a.tif").samples[0, :, 0].tolist() == [0, 10, 5]


def test_positions_in_one_file_are_no_bands(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for image in (SCENE, OTHER):
            file.write(image[:, :, 0])
    with pytest.raises(UnreadableImage, match="2 positions"):
        decode(path)


def test_the_look_up_table_of_an_imagej_stack_is_no_palette(tmp_path):
    red = np.outer([257, 0, 0], np.arange(256)).astype(np.uint16)
    stack = SCENE.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, colormap=red, metadata={"axes": "CYX"})
    assert_read_as(tmp_path / "a.tif", SCENE)
    assert homelearn.inspect(tmp_path).bands == 3


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.HTJ2KLossless])
def test_compressed_dicom(syntax, is_signed, tmp_path):
    samples = GREY.astype(np.int16) - 1500 if is_signed else GREY
    frame = {
        uid.JPEGLosslessSV1: lambda: imagecodecs.ljpeg_encode(samples.view(np.uint16) & 0xFFF),
        uid.JPEGLSLossless: lambda: imagecodecs.jpegls_encode(samples.view(np.uint16)),
        uid.HTJ2KLossless: lambda: imagecodecs.htj2k_encode(samples, reversible=True),
    }[syntax]()
    path = scans.write_dicom(tmp_path / "a.dcm", samples, coded=(syntax, frame))
    assert np.array_equal(decode(path).samples[:, :, 0], samples)


def test_each_frame_has_its_own_rescaling(tmp_path):
    groups = []
    for slope in (1, 2.5):
        (tags := pydicom.Dataset()).update({"RescaleSlope": slope, "RescaleIntercept": -10})
        groups.append(pydicom.Dataset())
        groups[-1].PixelValueTransformationSequence = [tags]
    path = tmp_path / "a.dcm"
    scans.write_dicom(path, np.stack([GREY, GREY]), PerFrameFunctionalGroupsSequence=groups)
    assert np.allclose(decode(path).samples, GREY[:, :, None] * [1, 2.5] - 10)


@pytest.mark.parametrize(("model", "padding"), [("MONOCHROME2", 0), ("MONOCHROME1", 4095)])
def test_the_padding_around_a_mammogram_stays_black(model, padding, tmp_path):
    samples = np.where(np.arange(128) < 50, GREY, padding).astype(np.uint16)
    path = scans.write_dicom(tmp_path / "a.dcm", samples, model)
    (scan := pydicom.dcmread(path)).add_new("PixelPaddingValue", "US", padding)
    scan.save_as(path)
    assert not decode(path).samples[:, 50:].any()


@pytest.mark.parametrize("trained_on", [(1,), (0.9999,), (1, 0.9999)])
def test_scans_share_a_scale_whether_or_not_their_values_are_whole(trained_on, tmp_path):
    def scan(name, samples, slope):
        tags = {"RescaleSlope": slope, "RescaleIntercept": -1024}
        return scans.write_dicom(tmp_path / f"{name}.dcm", samples, **tags)

    files = [scan(n, np.roll(GREY, n) // 2, trained_on[n % len(trained_on)]) for n in range(12)]
    how = homelearn.train(files, tmp_path / "run", **QUICK).manifest().encoder.preprocessing
    whole, fractional = (how.read(scan("new", GREY, slope)) for slope in (1, 0.9999))
    assert np.allclose(whole, fractional, atol=1e-3)


def test_what_is_no_single_picture_is_named_in_plain_words(tmp_path):
    frames = np.stack(list(scans.blocks(SCENE, 64)))
    scans.write_dicom(tmp_path / "slide.dcm", frames, "RGB", 8, TotalPixelMatrixRows=128)
    (plan := pydicom.Dataset()).update({"SOPClassUID": uid.RTPlanStorage, "SOPInstanceUID": "1.2"})
    plan.save_as(tmp_path / "plan.dcm", implicit_vr=True, enforce_file_format=True)
    plan, slide = (file["reason"] for file in homelearn.inspect(tmp_path).skipped)
    assert ("without a picture" in plan, "a DICOM slide" in slide) == (True, True)
