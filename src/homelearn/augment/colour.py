"""Brightness, contrast, saturation, hue and greyscale as one affine map for each image."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LUMA = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([LUMA, [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def chroma_matrices(saturation: Floats, hue: Floats) -> Floats:
    """(N, 3, 3) maps of RGB that keep luma, scale chroma, and turn it by `hue` full turns."""
    cosine = saturation * np.cos(2 * np.pi * hue)
    sine = saturation * np.sin(2 * np.pi * hue)
    turns = np.zeros((len(hue), 3, 3))
    turns[:, 0, 0] = 1
    turns[:, 1, 1] = cosine
    turns[:, 1, 2] = -sine
    turns[:, 2, 1] = sine
    turns[:, 2, 2] = cosine
    matrices: Floats = _FROM_YIQ @ turns @ _TO_YIQ
    return matrices


def tone_matrices(mixing: Floats, brightness: Floats, contrast: Floats) -> tuple[Floats, Floats]:
    """(N, C, C) matrices for an image's pixels and for its band means, whose results add up:

        brightness · (contrast · mixing·pixel + (1 − contrast) · anchor·means)

    Contrast pulls towards the mean luma of an RGB image, and towards each band's mean otherwise.
    """
    channels = mixing.shape[1]
    anchor = np.tile(LUMA, (3, 1)) if channels == 3 else np.eye(channels)
    gain = brightness * contrast
    pull = brightness * (1 - contrast)
    return gain[:, None, None] * mixing, pull[:, None, None] * anchor
