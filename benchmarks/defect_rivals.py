"""anomalib's own PatchCore and AnomalyDINO on the five sets. It continues.

python benchmarks/defect_rivals.py DATA [--sets NAME...] [--parts PART...]

It needs anomalib. `defects.py` prints the table.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from anomalib.models import AnomalyDINO, Patchcore
from defect_sets import Parts, run_parts
from PIL import Image
from timing import interleaved, ratio
from torchvision.transforms.v2.functional import to_dtype, to_image

import homelearn

# AnomalyDINO's paper has 448 pixels, and anomalib's default is 252.
RIVALS = {
    "PatchCore": (Patchcore, 256),
    "AnomalyDINO": (AnomalyDINO, 448),
    "AnomalyDINO at 252": (AnomalyDINO, 252),
}
TIMED_IMAGES = 5

Judge = Callable[[list[Path]], tuple[list[float], list[np.ndarray]]]


@torch.no_grad()
def fitted(name: str, good: list[Path]) -> Judge:
    kind, size = RIVALS[name]
    torch.manual_seed(0)
    rival = kind()
    model = rival.model
    transform = kind.configure_pre_processor((size, size)).transform

    def pixels(file: Path) -> torch.Tensor:
        return transform(to_dtype(to_image(Image.open(file).convert("RGB")), scale=True))[None]

    model.eval()
    # This alone collects patches. The backbone's statistics stay as they are.
    model.training = True
    for file in good:
        model(pixels(file))
    rival.fit()
    model.eval()

    @torch.no_grad()
    def judge(files: list[Path]) -> tuple[list[float], list[np.ndarray]]:
        found = [model(pixels(file)) for file in files]
        return [float(f.pred_score) for f in found], [f.anomaly_map[0, 0].numpy() for f in found]

    return judge


def scores(name: str, count: int, own: Parts) -> list[float]:
    return own.scored(*fitted(name, own.good(count))(own.tested))


def speed(own: Parts) -> dict[str, dict]:
    """From files to scores and maps, after 40 good images."""
    files = own.tested[:TIMED_IMAGES]
    with TemporaryDirectory() as folder:
        homelearn.detect(own.good(40), files, save=folder)
        contestants = {"homelearn": partial(homelearn.load(folder).detect, files)}
    contestants |= {name: partial(fitted(name, own.good(40)), files) for name in RIVALS}
    seconds = interleaved(contestants, 3, torch.device("cpu"))
    return {
        name: {
            "ms": round(1000 * np.median(times) / len(files)),
            "ours_over_this": round(ratio(seconds["homelearn"], times), 2),
        }
        for name, times in seconds.items()
    }


if __name__ == "__main__":
    parts = {f"{name}, {n}": partial(scores, name, n) for n in (40, 5, 120) for name in RIVALS}
    run_parts(__doc__, parts | {"speed": speed})
