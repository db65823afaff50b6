"""The answer to "is it learning, and when can I stop?", from a run's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

Rows = Sequence[Mapping[str, Any]]

CLEAR_GAIN_IN_AGREEMENT = 0.05


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "unsure", "bad"]
    headline: str
    reasons: list[str]


def judge(findings: Mapping[str, Any], rows: Rows, steps: int) -> Verdict:
    if not findings["step"]:
        return Verdict(
            "unsure", "Not trained", ["No step has been saved: this is the encoder as it began."]
        )
    progress = f"The run is unfinished, at step {findings['step']} of {steps}."
    standing = [progress] if findings["step"] < steps else []
    how = f"The encoder {findings['collapse']}" if findings["collapse"] else None
    if how := how or (rows[-1].get("collapse") if rows else None):
        advice = "Try a lower learning rate, or the method's default weights."
        return Verdict("bad", "Collapsed", [f"{how}.", advice, *standing])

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


def _late_agreement(rows: Rows, share: float) -> float:
    """The mean over the tenth of the rows that ends at `share` of them."""
    stop = max(1, round(share * len(rows)))
    return fmean(row["view_agreement"] for row in rows[max(0, stop - 1 - len(rows) // 10) : stop])
