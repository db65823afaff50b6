"""Images as data URIs, so that a report is one file."""

import base64
import io

import numpy as np
from PIL import Image
from torch import Tensor


class Thumbnails:
    """Shows 8-bit images as they are. Others share one stretch, from `examples` of them."""

    def __init__(self, examples: Tensor, is_8_bit: bool) -> None:
        limits = (0, 1) if is_8_bit else np.quantile(examples.numpy(), [0.002, 0.998])
        self._low, self._high = float(limits[0]), float(limits[1])

    def data_uri(self, image: Tensor) -> str:
        """Of many bands, the first three stand for red, green and blue."""
        bands = image[:3] if len(image) >= 3 else image[:1]
        shown = (bands.permute(1, 2, 0).numpy() - self._low) / max(self._high - self._low, 1e-12)
        pixels = (255 * shown.clip(0, 1)).round().astype(np.uint8)
        file = io.BytesIO()
        Image.fromarray(pixels if len(bands) == 3 else pixels[:, :, 0]).save(file, "PNG")
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
