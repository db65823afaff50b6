"""The report as one HTML file, without scripts or network."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from homelearn.reports.verdict import Rows, Verdict
from homelearn.tasks.accuracy import untested_note, with_interval
from homelearn.tasks.audit.verdict import predictability_note, sampling_note

COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #7a5195 #b5bd00 #8c564b #111111".split()
OTHER_COLOUR = "#b8bec6"
_TITLES = {
    "knn_top1": "kNN accuracy on a sample, %",
    "effective_rank": "Effective rank of the encoder",
}
_NOT_CHARTED = {"step", "epoch", "seconds", "collapse"}


@dataclass(frozen=True)
class Chart:
    title: str
    points: list[tuple[float, float]]
    """In the unit square, with y running down."""
    lowest: float
    highest: float
    last: float


def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("homelearn.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(
    facts: Mapping[str, Any], findings: Mapping[str, Any], verdict: Verdict, rows: Rows
) -> str:
    labels = Counter(label for _, _, _, label, _ in findings["map"] if label is not None)
    commonest = sorted(label for label, _ in labels.most_common(len(COLOURS)))
    return (
        templates()
        .get_template("page.html")
        .render(
            run=facts,
            found=findings,
            verdict=verdict,
            charts=_charts(rows, facts["steps"]),
            colours=dict(zip(commonest, COLOURS, strict=False)),
            cluster_colours=COLOURS,
            with_interval=with_interval,
            untested_note=untested_note,
            other_colour=OTHER_COLOUR if labels else COLOURS[0],
            sampling_note=sampling_note,
            predictability_note=predictability_note,
        )
    )


def _charts(rows: Rows, steps: int) -> list[Chart]:
    charts = []
    for name in dict.fromkeys(name for row in rows for name in row if name not in _NOT_CHARTED):
        series = [
            (row["step"], row[name]) for row in rows if math.isfinite(row.get(name, math.nan))
        ]
        if values := [value for _, value in series]:
            low = min(values)
            high = max(values)
            points = [
                (step / steps, (high - value) / (high - low) if high > low else 0.5)
                for step, value in series
            ]
            title = _TITLES.get(name, name.replace("_", " ").capitalize())
            charts.append(Chart(title, points, low, high, values[-1]))
    return charts
