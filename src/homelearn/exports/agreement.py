"""Whether an ONNX file answers as the exact model does."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from homelearn.tasks.likeness import likeness

LEAST_COSINE = 0.98
MOST_MOVED_PROBABILITY = 0.03
LEAST_SAME_FAMILIAR = 90
MOST_SCORE_CHANGE = 0.03
_IMAGES_AT_ONCE = 4

Outputs = Mapping[str, Tensor]


class Agreement(NamedTuple):
    figures: dict[str, float]
    text: str
    is_close: bool


class Kind(NamedTuple):
    """Of model."""

    outputs: list[str]
    compare: Callable[[Outputs, Outputs], Agreement]


@torch.no_grad()
def agreement(file: Path, exact: nn.Module, kind: Kind, images: Tensor) -> Agreement:
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])

    def by_name(batches: Iterable[Iterable[Tensor]]) -> Outputs:
        columns = zip(*batches, strict=True)
        return {name: torch.cat(column) for name, column in zip(kind.outputs, columns, strict=True)}

    parts = images.split(_IMAGES_AT_ONCE)
    ours = by_name(
        map(torch.from_numpy, session.run(None, {"images": part.numpy()})) for part in parts
    )
    answers = map(exact, parts)
    theirs = by_name([each] if isinstance(each, Tensor) else each for each in answers)
    return kind.compare(ours, theirs)


def _of_embeddings(ours: Outputs, theirs: Outputs) -> Agreement:
    rows = ours["embeddings"]
    found = likeness(rows, theirs["embeddings"], len(rows))
    figures = {"cosine": found.cosine, "shared_neighbours": found.shared_neighbours}
    return Agreement(figures, str(found), found.cosine >= LEAST_COSINE)


def _of_classes(ours: Outputs, theirs: Outputs) -> Agreement:
    """A near tie changes the class at the least rounding, so the probabilities decide."""
    same_class = _same(ours["class"], theirs["class"])
    same_familiar = _same(ours["familiar"], theirs["familiar"])
    moved = float((ours["probabilities"] - theirs["probabilities"]).abs().sum(1).mean() / 2)
    return Agreement(
        {"same_class": same_class, "same_familiar": same_familiar, "moved_probability": moved},
        f"the same class for {same_class:.1f}%, the same familiarity for {same_familiar:.1f}%, "
        f"and probabilities that differ by {moved:.3f} on average",
        moved <= MOST_MOVED_PROBABILITY and same_familiar >= LEAST_SAME_FAMILIAR,
    )


def _of_verdicts(ours: Outputs, theirs: Outputs) -> Agreement:
    same = _same(ours["failed"], theirs["failed"])
    # Scores are multiples of the threshold, so below it a change counts against that.
    change = float(((ours["score"] - theirs["score"]).abs() / theirs["score"].clamp(min=1)).mean())
    return Agreement(
        {"same_verdict": same, "score_change": change},
        f"the same verdict for {same:.1f}%, and scores that differ by {change:.1%} on average",
        change <= MOST_SCORE_CHANGE,
    )


def _same(ours: Tensor, theirs: Tensor) -> float:
    return 100 * float((ours == theirs).float().mean())


ENCODER = Kind(["embeddings"], _of_embeddings)
CLASSIFIER = Kind(["class", "confidence", "familiar", "probabilities"], _of_classes)
DETECTOR = Kind(["score", "failed", "map"], _of_verdicts)
