"""Slides, scenes and scans, written as their own tools write them."""

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image

NO_DATA = -9999
_OME = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def blocks(image, side):
    for top in range(0, image.shape[0], side):
        for left in range(0, image.shape[1], side):
            yield np.ascontiguousarray(image[top : top + side, left : left + side])


def write_aperio(path, image, side=64):
    """JPEG 2000 in YCbCr, at full resolution in every band."""
    ycbcr = np.asarray(Image.fromarray(image).convert("YCbCr"))
    options = {"codecformat": "J2K", "mct": False, "reversible": True}
    tifffile.imwrite(
        path,
        (imagecodecs.jpeg2k_encode(block, **options) for block in blocks(ycbcr, side)),
        shape=image.shape,
        dtype=np.uint8,
        tile=(side, side),
        photometric="rgb",
        compression=33003,
        description="Aperio Image Library",
        metadata=None,
    )
    return path


def write_sparse(path, heights, side=32):
    tifffile.imwrite(
        path,
        (None if (block == NO_DATA).all() else block for block in blocks(heights, side)),
        shape=heights.shape,
        dtype=heights.dtype,
        tile=(side, side),
        compression="zlib",
        extratags=[(42113, "s", 0, str(NO_DATA))],
        metadata=None,
    )
    return path


def write_masked(path, image, has_data, side=32):
    options = {"tile": (side, side), "compression": "zlib", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        file.write(image, photometric="rgb", **options)
        file.write(has_data, photometric="mask", subfiletype=4, **options)
    return path


def write_ome_set(folder, positions, companion=False):
    """A file for each band of each (H, W, C) position. Each describes all, or a companion does."""
    images = ""
    for place, image in enumerate(positions):
        height, width, bands = image.shape
        planes = "".join(f'<Channel ID="Channel:{place}:{band}"/>' for band in range(bands))
        for band in range(bands):
            uuid = f'<UUID FileName="{place}{band}.ome.tif">urn:uuid:{place}{band}</UUID>'
            planes += f'<TiffData FirstC="{band}" IFD="0" PlaneCount="1">{uuid}</TiffData>'
        images += (
            f'<Image ID="Image:{place}"><Pixels ID="Pixels:{place}" DimensionOrder="XYCZT" '
            f'Type="{image.dtype}" SizeX="{width}" SizeY="{height}" SizeC="{bands}" SizeZ="1" '
            f'SizeT="1">{planes}</Pixels></Image>'
        )
    if companion:
        (folder / "a.companion.ome").write_text(f'<OME xmlns="{_OME}" UUID="urn:a">{images}</OME>')
        images = '<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:a"/>'
    for place, image in enumerate(positions):
        for band in range(image.shape[2]):
            text = f'<?xml version="1.0"?><OME xmlns="{_OME}" UUID="urn:uuid:{place}{band}">'
            text += f"{images}</OME>"
            file = folder / f"{place}{band}.ome.tif"
            tifffile.imwrite(file, image[:, :, band], description=text, metadata=None)


def write_dicom(path, samples, model="MONOCHROME2", bits=12, coded=None, **tags):
    """`coded` is a transfer syntax, and the one frame in it."""
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(samples, model, bits)
    scan.update(tags)
    if coded:
        scan.file_meta.TransferSyntaxUID, frame = coded
        scan.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
        scan["PixelData"].VR = "OB"
        scan["PixelData"].is_undefined_length = True
    scan.save_as(path, enforce_file_format=True)
    return path
