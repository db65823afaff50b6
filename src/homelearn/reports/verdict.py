"""The answer to "is it learning, and when can I stop?", from a run's figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from homelearn.core.text import counted
from homelearn.reports.baselines import RAW_PIXELS, Baseline
from homelearn.reports.findings import BesideTeacher, Findings, LabelledScores, Retrievals
from homelearn.tasks.likeness import FEWEST_COMPARED

Rows = Sequence[Mapping[str, Any]]
Column = Mapping[str, float]

CLEAR_GAIN_IN_AGREEMENT = 0.05
CLEAR_ERRORS = 2
LEAST_STUDENT_COSINE = 0.6
_STUDENT_ADVICE = "More images, which need no labels, or a larger --budget may help."
_VIEWS_ADVICE = "Look at the views below: they may destroy what tells your classes apart."
_NOISE = "No pixel tells anything of those around it, so single images can only be memorised."


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "unsure", "bad"]
    headline: str
    reasons: list[str]


def judge(findings: Findings, rows: Rows, steps: int, is_pretrained: bool) -> Verdict:
    """The first of these answers that applies. Scores from labels outweigh those without."""
    if is_pretrained and not findings.adapted:
        return Verdict("unsure", "Not adapted", ["This is the pretrained backbone alone."])
    if not is_pretrained and not findings.step:
        reason = "No step has been saved: this is the encoder as it began."
        return Verdict("unsure", "Not trained", [reason])

    is_unfinished = findings.step < steps
    progress = []
    if is_unfinished:
        progress.append(f"The run is unfinished, at step {findings.step} of {steps}.")
    collapse = _collapse(findings, rows)
    if collapse:
        advice = "Try a lower learning rate, or the method's default weights."
        return Verdict("bad", "Collapsed", [f"{collapse}.", advice, *progress])

    if findings.teacher:
        return _of_student(findings, findings.teacher, progress)
    if is_pretrained and findings.retrieval:
        has_gained, reasons = _by_retrieval(findings.retrieval, findings.sampled)
    elif is_pretrained and findings.scores:
        # Agreement in the MLP's steps says nothing beside the published backbone.
        has_gained, reasons = False, []
    else:
        has_gained, reasons = _by_agreement(rows)
    reasons += progress
    success = "It is learning" if is_unfinished else "It learned"
    if findings.scores:
        reasons = _labelled_reasons(findings.scores) + reasons
        setback = _setback(findings.scores, reasons, is_pretrained)
        if setback:
            return setback
        if max(_gains(findings.scores)) > CLEAR_ERRORS:
            return Verdict("good", success, reasons)
        has_gained = False

    if findings.is_noise:
        return Verdict("unsure", "These images look like noise", [_NOISE, *reasons])
    if has_gained:
        return Verdict("good", success, reasons)
    if is_pretrained:
        return Verdict("unsure", "No clear gain over the published backbone", reasons)
    advice = "Train for more epochs, and check that the views below keep what matters."
    return Verdict("unsure", "No clear gain yet", [*reasons, advice])


def _of_student(findings: Findings, teacher: BesideTeacher, progress: list[str]) -> Verdict:
    likeness = teacher.likeness
    reasons = [
        "No image could be held out: they are too few, or in too few groups or sets of copies."
    ]
    if likeness:
        held_out = counted(likeness.images, "image")
        reasons = [f"On {held_out} that it did not train on, it and its teacher have {likeness}."]
    is_behind = False
    if findings.scores and teacher.scores:
        ours = findings.scores.columns.trained.by_title()
        theirs = teacher.scores.by_title()
        count = findings.scores.held_out
        pairs = [f"{title} {ours[title]:.1f}% against {theirs[title]:.1f}%" for title in ours]
        reasons.append(f"Beside its teacher, on {count} labelled images: {'; '.join(pairs)}.")
        is_behind = min(_gain(ours[title], theirs[title], count) for title in ours) < -CLEAR_ERRORS
    if progress:
        return Verdict("unsure", "It is learning from its teacher", reasons + progress)
    if findings.is_noise:
        return Verdict("unsure", "These images look like noise", [_NOISE, *reasons])
    enough = likeness if likeness and likeness.images >= FEWEST_COMPARED else None
    if is_behind or (enough and enough.cosine < LEAST_STUDENT_COSINE):
        return Verdict("unsure", "Behind its teacher", [*reasons, _STUDENT_ADVICE])
    if not enough:
        return Verdict("unsure", "Too few images to compare it with its teacher", reasons)
    setback = findings.scores and _setback(findings.scores, reasons, is_pretrained=False)
    return setback or Verdict("good", "It follows its teacher", reasons)


def fallen_scores(trained: Column, other: Column, baseline: Baseline) -> str:
    """A sentence on the scores that are below the baseline's, or "" if none is."""
    fallen = [
        f"{title}, {score:.1f}% against {other[title]:.1f}%"
        for title, score in trained.items()
        if score < other[title]
    ]
    return f"Worse than {baseline.name}: {'; '.join(fallen)}." if fallen else ""


def _collapse(findings: Findings, rows: Rows) -> str | None:
    if findings.collapse:
        return f"The encoder {findings.collapse}"
    return rows[-1].get("collapse") if rows else None


def _labelled_reasons(scores: LabelledScores) -> list[str]:
    trained = scores.columns.trained
    initial = scores.columns.initial
    baseline = scores.columns.initial_baseline
    fallen = fallen_scores(trained.by_title(), initial.by_title(), baseline)
    knn = (
        f"On {scores.held_out} labelled images, kNN accuracy is {trained.knn_top1:.0f}%, "
        f"against {initial.knn_top1:.0f}% {baseline.title.lower()}."
    )
    return [fallen, knn] if fallen else [knn]


def _setback(scores: LabelledScores, reasons: list[str], is_pretrained: bool) -> Verdict | None:
    """The verdict if any score is below that of a baseline."""
    least_gain = min(_gains(scores))
    if least_gain < -CLEAR_ERRORS and is_pretrained:
        advice = f"{_VIEWS_ADVICE} Or use --adapt none."
        return Verdict("bad", "Adapting made it worse", [*reasons, advice])
    if least_gain < -CLEAR_ERRORS:
        return Verdict("bad", "Training made it worse", [*reasons, _VIEWS_ADVICE])
    if least_gain < 0:
        return Verdict("unsure", "A score fell, perhaps by chance", reasons)
    columns = scores.columns
    fallen = fallen_scores(columns.trained.by_title(), columns.raw_pixels.by_title(), RAW_PIXELS)
    if fallen:
        return Verdict("unsure", "Raw pixels do better", [fallen, *reasons, _VIEWS_ADVICE])
    return None


def _gains(scores: LabelledScores) -> list[float]:
    trained = scores.columns.trained.by_title()
    initial = scores.columns.initial.by_title()
    return [_gain(trained[measure], initial[measure], scores.held_out) for measure in trained]


def _by_retrieval(retrieval: Retrievals, sampled: int) -> tuple[bool, list[str]]:
    after = retrieval.trained.accuracy
    before = retrieval.published.accuracy
    reason = (
        f"In a sample of {sampled}, a new view finds its own image "
        f"{after:.0f}% of the time, against {before:.0f}% as published."
    )
    return _gain(after, before, retrieval.trained.views) > CLEAR_ERRORS, [reason]


def _by_agreement(rows: Rows) -> tuple[bool, list[str]]:
    if not rows:
        return False, []
    first = rows[0]["view_agreement"]
    last = _late_agreement(rows, 1.0)
    reasons = [
        f"An image's two views find each other in a batch {last:.0%} of the time, "
        f"against {first:.0%} at the start."
    ]
    if last - _late_agreement(rows, 0.6) > CLEAR_GAIN_IN_AGREEMENT:
        reasons.append("That was still rising late in the run, so more epochs should help.")
    return last - first > CLEAR_GAIN_IN_AGREEMENT, reasons


def _gain(after: float, before: float, count: int) -> float:
    """Of an accuracy in percent, in standard errors."""
    mean = min(max((after + before) / 2, 1), 99)
    return (after - before) / math.sqrt(2 * mean * (100 - mean) / count)


def _late_agreement(rows: Rows, share: float) -> float:
    """The mean over the tenth of the rows that ends at `share` of them."""
    stop = max(1, round(share * len(rows)))
    start = max(0, stop - 1 - len(rows) // 10)
    return fmean(row["view_agreement"] for row in rows[start:stop])
