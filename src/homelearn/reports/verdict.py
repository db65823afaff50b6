"""The answer to "is it learning, and when can I stop?", from a run's figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

Rows = Sequence[Mapping[str, Any]]

CLEAR_GAIN_IN_AGREEMENT = 0.05
CLEAR_ERRORS = 2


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

    if is_pretrained:
        return _against_published(findings, standing)
    reasons, learned, worse = [], False, False
    if scores := findings["scores"]:
        after, before, pixels = (column["kNN"] for column in scores["columns"].values())
        # Two standard errors of an accuracy near one half.
        noise = 100 / scores["held_out"] ** 0.5
        reasons.append(
            f"kNN accuracy on a labelled sample went from {before:.0f}% to {after:.0f}%."
        )
        learned, worse = after - before > noise, before - after > noise
        if pixels - after > noise:
            reasons.append(
                f"Raw pixels reach {pixels:.0f}%, so brightness, colour or position may matter "
                "here: try turning off the augmentations that change them."
            )
    if rows:
        first, last = rows[0]["view_agreement"], _late_agreement(rows, 1.0)
        reasons.append(
            f"An image's two views find each other in a batch {last:.0%} of the time, "
            f"against {first:.0%} at the start."
        )
        learned = learned or last - first > CLEAR_GAIN_IN_AGREEMENT
        if last - _late_agreement(rows, 0.6) > CLEAR_GAIN_IN_AGREEMENT:
            reasons.append("That was still rising late in the run, so more epochs should help.")
    if worse:
        advice = "Look at the views below: they may destroy what tells your classes apart."
        return Verdict("bad", "Training made it worse", [*reasons, advice, *standing])
    if learned:
        return Verdict("good", "It is learning" if standing else "It learned", reasons + standing)
    advice = "Train for more epochs, and check that the views below keep what matters."
    return Verdict("unsure", "No clear gain yet", [*reasons, advice, *standing])


def _against_published(findings: Mapping[str, Any], standing: list[str]) -> Verdict:
    ours, theirs = findings["retrieval"]
    reasons = [
        f"In a sample of {findings['sampled']}, a new view finds its own image "
        f"{ours['accuracy']:.0f}% of the time, against {theirs['accuracy']:.0f}% as published.",
        *standing,
    ]
    gains = [_gain(ours["accuracy"], theirs["accuracy"], ours["views"])]
    if scores := findings["scores"]:
        after, before, _ = scores["columns"].values()
        gains = [_gain(after[name], before[name], scores["held_out"]) for name in after]
        reasons[:0] = [
            *filter(None, [fallen_scores(after, before)]),
            f"On {scores['held_out']} labelled images, kNN accuracy is {after['kNN']:.0f}%, "
            f"against {before['kNN']:.0f}% as published. `homelearn eval` uses all labels.",
        ]
        if min(gains) < -CLEAR_ERRORS:
            advice = "Use --adapt none, or check that the views below keep what matters."
            return Verdict("bad", "Adapting made it worse", [*reasons, advice])
        if min(gains) < 0:
            return Verdict("unsure", "A score fell, perhaps by chance", reasons)
    if max(gains) > CLEAR_ERRORS:
        return Verdict("good", "It is learning" if standing else "It learned", reasons)
    return Verdict("unsure", "No clear gain over the published backbone", reasons)


def fallen_scores(after: Mapping[str, float], before: Mapping[str, float]) -> str:
    fallen = [f"{k}, {v:.1f}% against {before[k]:.1f}%" for k, v in after.items() if v < before[k]]
    return f"Worse than the backbone as published: {'; '.join(fallen)}." if fallen else ""


def _gain(after: float, before: float, count: int) -> float:
    """Of an accuracy in percent, in standard errors."""
    mean = min(max((after + before) / 2, 1), 99)
    return (after - before) / math.sqrt(2 * mean * (100 - mean) / count)


def _late_agreement(rows: Rows, share: float) -> float:
    """The mean over the tenth of the rows that ends at `share` of them."""
    stop = max(1, round(share * len(rows)))
    return fmean(row["view_agreement"] for row in rows[max(0, stop - 1 - len(rows) // 10) : stop])
