"""Chooses the default's features on all sets but one, and scores that one. It continues.

python benchmarks/travel_settings.py DATA WORK [--sets NAME...]

Only training images are used. A third of each class is held out, from the whitening too: once the
last files, and once those that look least like the others. The MLP and the small encoder are left
out, as they would take most of the time.
"""

import numpy as np
import torch
import torch.nn.functional as F
from shared_sets import SIX, Set, run_parts
from torch import Tensor
from travel_candidates import Sample, candidates

from homelearn.fitting.view_whitening import fit_whitening
from homelearn.models.options import AdapterOptions
from homelearn.tasks.scores import number_classes, score

# These take over 1.5 times as long as the release, which is more than the default may.
TOO_SLOW = ("DINOv2-B",)


def held_out(labels: Tensor, pixels: Tensor) -> dict[str, Tensor]:
    looks = F.adaptive_avg_pool2d(pixels, 4).flatten(1)
    by_order, by_look = torch.zeros(2, len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = (labels == label).nonzero()[:, 0]
        count = len(members) // 3
        centred = looks[members] - looks[members].mean(0)
        along_first_axis = centred @ torch.linalg.svd(centred, full_matrices=False)[2][0]
        by_order[members[-count:]] = True
        by_look[members[along_first_axis.argsort()[:count]]] = True
    return {"order": by_order, "look": by_look}


def three(views: Tensor, labels: Tensor, is_test: Tensor) -> list[float]:
    torch.manual_seed(0)
    fit = fit_whitening(views[:, ~is_test], AdapterOptions.components, AdapterOptions.ridge)
    rows = F.normalize(fit.whitening(views[0]))
    rotation, _ = torch.linalg.qr(torch.randn(rows.shape[1], rows.shape[1]))
    scores = score(rows @ rotation, labels, is_test, shots=(5,))
    return [scores.knn_top1, scores.linear_top1, scores.few_labels_top1["5"]]


def settings(own: Set) -> dict[str, dict]:
    sample = Sample(own.folder / "train")
    _, labels = number_classes(file.parent.name for file in sample.files)
    splits = held_out(labels, sample.pixels)
    found = {}
    for name, features in candidates(sample).items():
        views = features().flatten(2)
        found[name] = {way: three(views, labels, is_test) for way, is_test in splits.items()}
    return found


def table(results: dict[str, dict]) -> str:
    sets = [name for name in SIX if "settings" in results.get(name, {})]
    names = list(results[sets[0]]["settings"])
    errors = 100 - np.array(
        [[np.mean([*results[own]["settings"][name].values()]) for own in sets] for name in names]
    )
    lines = [["Errors, %", *sets, "Mean"], ["---"] * (len(sets) + 2)]
    for name, row in zip(names, errors, strict=True):
        lines.append([name, *(f"{error:.1f}" for error in (*row, row.mean()))])
    is_too_slow = [any(word in name for word in TOO_SLOW) for name in names]
    on_the_others = errors.sum(1, keepdims=True) - errors
    on_the_others[is_too_slow] = np.inf
    lines.append(["The row that the other sets choose", *map(str, 1 + on_the_others.argmin(0)), ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(run_parts("travel", __doc__, {"settings": settings}, SIX)))
