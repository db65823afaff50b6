"""A plugin of pydicom's, for the compressions that it otherwise reads only with more packages."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

NAME = "homelearn"
_CODECS = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg_decode,
    uid.JPEGLossless: imagecodecs.jpegsof3_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpegsof3_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.HTJ2KLossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLosslessRPCL: imagecodecs.jpeg2k_decode,
    uid.HTJ2K: imagecodecs.jpeg2k_decode,
}
# pydicom looks this and `is_available` up by name.
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def is_needed_for(scan: Any) -> bool:
    """Pillow reads the extended JPEG of 8 bits, and leaves its colours for pydicom to convert."""
    syntax = scan.file_meta.get("TransferSyntaxUID")
    return is_available(syntax) and (syntax, scan.BitsStored) != (uid.JPEGExtended12Bit, 8)


def decode_frame(content: bytes, runner: Any) -> bytes:
    samples = _CODECS[runner.transfer_syntax](content)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return bytes(samples.data)


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
