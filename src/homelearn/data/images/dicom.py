"""DICOM, in the values that its tags give the stored samples. Frames become bands."""

from typing import IO, Any

import numpy as np

from homelearn.data.images.raster import Header, NoData, Pixels, Raster, UnreadableImage


def dicom_header(file: IO[bytes]) -> Header:
    import pydicom

    return _header(pydicom.dcmread(file, stop_before_pixels=True))


def read_dicom(file: IO[bytes]) -> Raster:
    import pydicom
    from pydicom.pixels.processing import apply_color_lut

    from homelearn.data.images import dicom_codecs

    scan = pydicom.dcmread(file)
    _header(scan).check()
    if dicom_codecs.is_needed_for(scan):
        scan.pixel_array_options(decoding_plugin=dicom_codecs.NAME)
    samples = scan.pixel_array
    model = scan.PhotometricInterpretation
    if model == "PALETTE COLOR":
        return Raster(_frames_as_bands(apply_color_lut(samples, scan), scan))
    samples = _frames_as_bands(samples, scan)
    if not model.startswith("MONOCHROME"):
        return Raster(samples)
    is_padding = _padding(samples, scan)
    if model == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE":
        is_unsigned = samples.dtype.kind == "u"
        lowest_plus_highest = 2**scan.BitsStored - 1 if is_unsigned else -1
        samples = lowest_plus_highest - samples
    if is_padding.any():
        # It lies outside the field of view, and is as dark as the air beside it.
        samples = np.where(is_padding, min(0, int(samples[~is_padding].min())), samples)
    return _rescaled(samples, scan)


def _padding(samples: Pixels, scan: Any) -> Pixels:
    padding = scan.get("PixelPaddingValue")
    if padding is None:
        return np.array(False)
    low, high = sorted((padding, scan.get("PixelPaddingRangeLimit", padding)))
    is_padding: Pixels = (low <= samples) & (samples <= high)
    if is_padding.all():
        raise NoData("has nothing but padding")
    return is_padding


def _rescaled(samples: Pixels, scan: Any) -> Raster:
    """A viewing window would clip, so it is not applied."""
    from pydicom.pixels.processing import apply_modality_lut

    shared = _value_tags(scan.get("SharedFunctionalGroupsSequence", ())) or [scan]
    by_frame = _value_tags(scan.get("PerFrameFunctionalGroupsSequence", ()))
    if len(by_frame) == samples.shape[2]:
        pairs = zip(np.moveaxis(samples, 2, 0), by_frame, strict=True)
        values = np.dstack([apply_modality_lut(frame, tags) for frame, tags in pairs])
    else:
        values = apply_modality_lut(samples, shared[0])
    if values.dtype.kind != "f" or samples.dtype.kind == "f":
        return Raster(values)
    for dtype in (samples.dtype, np.int16, np.uint16):
        integers = values.astype(dtype)
        if np.array_equal(integers, values):
            return Raster(integers, is_in_units=integers.itemsize > 1)
    return Raster(values, is_in_units=True)


def _value_tags(groups: Any) -> list[Any]:
    """Enhanced multi-frame files keep them in a group for each frame, or in a shared one."""
    return [tags for group in groups for tags in group.get("PixelValueTransformationSequence", ())]


def _header(scan: Any) -> Header:
    if "Rows" not in scan or "PhotometricInterpretation" not in scan:
        raise UnreadableImage("a DICOM file without a picture, such as a report or a plan")
    if "TotalPixelMatrixRows" in scan and _frame_count(scan) > 1:
        raise UnreadableImage("a DICOM slide, whose frames are tiles: convert it to a tiled TIFF")
    colours = 3 if scan.PhotometricInterpretation == "PALETTE COLOR" else scan.SamplesPerPixel
    kind = "int" if scan.get("PixelRepresentation") else "uint"
    bits = max(8, scan.BitsAllocated)
    return Header(scan.Rows, scan.Columns, colours * _frame_count(scan), f"{kind}{bits}")


def _frame_count(scan: Any) -> int:
    return int(scan.get("NumberOfFrames") or 1)


def _frames_as_bands(samples: Pixels, scan: Any) -> Pixels:
    frames = samples.reshape(_frame_count(scan), scan.Rows, scan.Columns, -1)
    return np.moveaxis(frames, 0, 2).reshape(scan.Rows, scan.Columns, -1)
