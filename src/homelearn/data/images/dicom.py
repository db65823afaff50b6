"""DICOM, in the values that its tags give the stored samples. Frames become bands."""

from typing import IO, Any

import numpy as np

from homelearn.data.images.raster import Header, Pixels, Raster, filled


def dicom_header(file: IO[bytes]) -> Header:
    import pydicom

    return _header(pydicom.dcmread(file, stop_before_pixels=True))


def read_dicom(file: IO[bytes]) -> Raster:
    import pydicom
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

    scan = pydicom.dcmread(file)
    _header(scan).check()
    samples = scan.pixel_array
    model = scan.PhotometricInterpretation
    if model == "PALETTE COLOR":
        return Raster(_frames_as_bands(apply_color_lut(samples, scan), scan))
    samples = _frames_as_bands(samples, scan)
    if not model.startswith("MONOCHROME"):
        return Raster(samples)
    padding = scan.get("PixelPaddingValue")
    if padding is not None:
        low, high = sorted((padding, scan.get("PixelPaddingRangeLimit", padding)))
        samples = filled(samples, (low <= samples) & (samples <= high))
    if model == "MONOCHROME1" or scan.get("PresentationLUTShape") == "INVERSE":
        is_unsigned = samples.dtype.kind == "u"
        lowest_plus_highest = 2**scan.BitsStored - 1 if is_unsigned else -1
        samples = lowest_plus_highest - samples
    # A viewing window would clip, so it is not applied.
    values = apply_modality_lut(samples, _value_tags(scan))
    if values.dtype.kind == "f" and samples.dtype.kind != "f":
        for dtype in (samples.dtype, np.int16, np.uint16):
            integers = values.astype(dtype)
            if np.array_equal(integers, values):
                return Raster(integers)
    return Raster(values)


def _value_tags(scan: Any) -> Any:
    """Enhanced multi-frame files keep them in a group that the frames share."""
    for group in scan.get("SharedFunctionalGroupsSequence", ()):
        for tags in group.get("PixelValueTransformationSequence", ()):
            return tags
    return scan


def _header(scan: Any) -> Header:
    colours = 3 if scan.PhotometricInterpretation == "PALETTE COLOR" else scan.SamplesPerPixel
    kind = "int" if scan.get("PixelRepresentation") else "uint"
    bits = max(8, scan.BitsAllocated)
    return Header(scan.Rows, scan.Columns, colours * _frame_count(scan), f"{kind}{bits}")


def _frame_count(scan: Any) -> int:
    return int(scan.get("NumberOfFrames") or 1)


def _frames_as_bands(samples: Pixels, scan: Any) -> Pixels:
    frames = samples.reshape(_frame_count(scan), scan.Rows, scan.Columns, -1)
    return np.moveaxis(frames, 0, 2).reshape(scan.Rows, scan.Columns, -1)
