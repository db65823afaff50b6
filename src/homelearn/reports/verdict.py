"""The answer to "is it learning, and when can I stop?", from a run's figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from homelearn.reports.baselines import PUBLISHED, RAW_PIXELS, UNTRAINED, Baseline

Rows = Sequence[Mapping[str, Any]]
Column = Mapping[str, float]

CLEAR_GAIN_IN_AGREEMENT = 0.05
CLEAR_ERRORS = 2
_VIEWS_ADVICE = "Look at the views below: they may destroy what tells your classes apart."


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "unsure", "bad"]
    headline: str
    reasons: list[str]


def judge(findings: Mapping[str, Any], rows: Rows, steps: int, is_pretrained: bool) -> Verdict:
    if is_pretrained and not findings["adapted"]:
        return Verdict("unsure", "Not adapted", ["This is the pretrained backbone alone."])
    if not (findings["step"] or is_pretrained):
        return Verdict(
            "unsure", "Not trained", ["No step has been saved: this is the encoder as it began."]
        )
    progress = f"The run is unfinished, at step {findings['step']} of {steps}."
    standing = [progress] if findings["step"] < steps else []
    how = f"The encoder {findings['collapse']}" if findings["collapse"] else None
    if how := how or (rows[-1].get("collapse") if rows else None):
        advice = "Try a lower learning rate, or the method's default weights."
        return Verdict("bad", "Collapsed", [f"{how}.", advice, *standing])

    has_gained, reasons = _by_retrieval(findings) if is_pretrained else _by_agreement(rows)
    reasons += standing
    success = Verdict("good", "It is learning" if standing else "It learned", reasons)
    if scores := findings["scores"]:
        (_, after), (title, before), (_, pixels) = scores["columns"].items()
        gains = [_gain(after[name], before[name], scores["held_out"]) for name in after]
        reasons[:0] = [
            *filter(
                None, [fallen_scores(after, before, PUBLISHED if is_pretrained else UNTRAINED)]
            ),
            f"On {scores['held_out']} labelled images, kNN accuracy is {after['kNN']:.0f}%, "
            f"against {before['kNN']:.0f}% {title.lower()}.",
        ]
        if min(gains) < -CLEAR_ERRORS:
            doing = "Adapting" if is_pretrained else "Training"
            advice = f"{_VIEWS_ADVICE}{' Or use --adapt none.' * is_pretrained}"
            return Verdict("bad", f"{doing} made it worse", [*reasons, advice])
        if min(gains) < 0:
            return Verdict("unsure", "A score fell, perhaps by chance", reasons)
        if better := fallen_scores(after, pixels, RAW_PIXELS):
            return Verdict("unsure", "Raw pixels do better", [better, *reasons, _VIEWS_ADVICE])
        if max(gains) > CLEAR_ERRORS:
            return success
        has_gained = False
    if findings["is_noise"]:
        noise = (
            "No pixel tells anything of those around it, so single images can only be memorised."
        )
        return Verdict("unsure", "These images look like noise", [noise, *reasons])
    if has_gained:
        return success
    if is_pretrained:
        return Verdict("unsure", "No clear gain over the published backbone", reasons)
    advice = "Train for more epochs, and check that the views below keep what matters."
    return Verdict("unsure", "No clear gain yet", [*reasons, advice])


def fallen_scores(trained: Column, other: Column, baseline: Baseline) -> str:
    """A sentence on the scores that are below the baseline's, or "" if none is."""
    fallen = [
        f"{title}, {score:.1f}% against {other[title]:.1f}%"
        for title, score in trained.items()
        if score < other[title]
    ]
    return f"Worse than {baseline.name}: {'; '.join(fallen)}." if fallen else ""


def _by_retrieval(findings: Mapping[str, Any]) -> tuple[bool, list[str]]:
    ours, theirs = findings["retrieval"]
    reason = (
        f"In a sample of {findings['sampled']}, a new view finds its own image "
        f"{ours['accuracy']:.0f}% of the time, against {theirs['accuracy']:.0f}% as published."
    )
    return _gain(ours["accuracy"], theirs["accuracy"], ours["views"]) > CLEAR_ERRORS, [reason]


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
    return fmean(row["view_agreement"] for row in rows[max(0, stop - 1 - len(rows) // 10) : stop])
