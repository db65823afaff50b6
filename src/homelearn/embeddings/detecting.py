"""A defect detector as one module, and what it says of each image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from homelearn.core.devices import in_parts, send
from homelearn.data.framing import Framed, Framing, stitched
from homelearn.data.images.fingerprint import digest_of
from homelearn.data.reading import Skipped, read_each
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.embeddings.detections import Detections, Promise, detections_of
from homelearn.models.patches import PatchEncoder
from homelearn.models.token_layers import fast_token_layers
from homelearn.tasks.defects.surprise import Surprise, scores_of

_TILES_AT_ONCE = 4


class Judged(NamedTuple):
    """Of one image, by each predictor."""

    scores: NDArray[np.float32]
    maps: NDArray[np.float32]


@dataclass(frozen=True)
class Calibration:
    thresholds: tuple[float, ...]
    """Of each predictor."""
    promise: Promise


class Detector(nn.Module):
    """Maps (N, C, H, W) images or tiles in 0..1 to scores, whether each fails, and maps.

    Scores and maps are multiples of the threshold.
    """

    def __init__(self, encoder: PatchEncoder, surprise: Surprise, calibration: Calibration) -> None:
        super().__init__()
        self.encoder = encoder
        self.surprise = surprise
        self.calibration = calibration
        self.framing = encoder.spec.framing

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps = self.surprise(self.encoder(images))
        scores, shown = self._joined(scores_of(maps), maps)
        # A score that is NaN must not pass.
        return scores, ~(scores <= 1), shown

    def _joined(self, scores: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The layout's map is coarse, so it shows only for an image that it alone fails."""
        thresholds = scores.new_tensor(self.calibration.thresholds)
        scores = scores / thresholds
        maps = maps / thresholds[:, None, None]
        is_by_layout = (scores[:, 0] <= 1) & (scores[:, -1] > 1)
        return scores.amax(1), torch.where(is_by_layout[:, None, None], maps.amax(1), maps[:, 0])

    def detect(self, images: object) -> Detections:
        """For anything that `Encoder.embed` takes. An unreadable image is an error."""
        source = open_source(images, axes=self.framing.preprocessing.axes)
        return self.judge_all(source, Skipped(tolerated=0), {})

    def judge_all(self, source: Source, skipped: Skipped, held: Mapping[int, Judged]) -> Detections:
        """`held` has the results of good images without themselves, by their pixels' digests."""
        for name, cause in source.left_out.items():
            if cause.reason is Reason.UNREADABLE and not skipped.tolerated:
                skipped.add(name, str(cause))
        indices = []
        results = []
        for index, framed in read_framed(self.framing, source, range(len(source)), skipped):
            known = held.get(digest_of(framed.tiles)) if held else None
            judged = known or judge(self.surprise, describe(self.encoder, framed.tiles), framed)
            score, shown = self._joined(*(torch.from_numpy(each)[None] for each in judged))
            indices.append(index)
            results.append((float(score), shown[0].numpy().copy()))
        return detections_of(source, indices, results, skipped, self.calibration.promise)


def read_framed(
    framing: Framing, source: Source, indices: Sequence[int], skipped: Skipped
) -> Iterator[tuple[int, Framed]]:
    return read_each(source, indices, framing.read, skipped, are_large=True)


@torch.no_grad()
def describe(encoder: PatchEncoder, tiles: Tensor | NDArray[np.float32]) -> Tensor:
    """(T, P, D) in float32, on the CPU."""
    device = next(encoder.parameters()).device
    with torch.autocast(device.type, enabled=False), fast_token_layers():
        return in_parts(
            lambda part: encoder(send(part, device)).cpu(), torch.as_tensor(tiles), _TILES_AT_ONCE
        )


@torch.no_grad()
def judge(surprise: Surprise, patches: Sequence[Tensor] | Tensor, framed: Framed) -> Judged:
    """An image has the score of its worst tile."""
    device = surprise.centre.device
    with torch.autocast(device.type, enabled=False):
        maps = torch.cat([surprise(send(tile[None], device)) for tile in patches]).cpu()
    return Judged(scores_of(maps).amax(0).numpy(), stitched(maps.numpy(), framed))
