"""The report as one HTML file, without scripts or network."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from homelearn.reports.baselines import RAW_PIXELS
from homelearn.reports.findings import (
    ByMeasure,
    ClassRecall,
    ClassScores,
    Findings,
    Interval,
    LabelledScores,
)
from homelearn.reports.verdict import Rows, Verdict
from homelearn.tasks.accuracy import untested_note, with_interval
from homelearn.tasks.audit.verdict import predictability_note, sampling_note

COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #7a5195 #b5bd00 #8c564b #111111".split()
OTHER_COLOUR = "#b8bec6"
_TITLES = {
    "knn_top1": "kNN accuracy on a sample, %",
    "effective_rank": "Effective rank of the encoder",
}
# In a student's steps, the teacher's embedding stands in for the second view.
_STUDENT_TITLES = {
    "direction": "Error in direction",
    "length": "Error in length",
    "view_agreement": "Views that find their own image among the teacher's",
}
_NOT_CHARTED = {"step", "epoch", "seconds", "collapse"}
_MOST_CLASSES_SHOWN = 15


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    name: str
    data: str
    images: int
    steps: int
    choice: str
    skipped: Mapping[str, str]
    settings: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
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


def render_page(facts: RunFacts, findings: Findings, verdict: Verdict, rows: Rows) -> str:
    labels = Counter(point.label for point in findings.map if point.label is not None)
    commonest = sorted(label for label, _ in labels.most_common(len(COLOURS)))
    template = templates().get_template("page.html")
    return template.render(
        run=facts,
        findings=findings,
        verdict=verdict,
        charts=_charts(rows, facts.steps, is_student=findings.teacher is not None),
        colours=dict(zip(commonest, COLOURS, strict=False)),
        cluster_colours=COLOURS,
        other_colour=OTHER_COLOUR if labels else COLOURS[0],
        score_columns=_score_columns,
        weakest_classes=_weakest_classes,
        with_interval=with_interval,
        untested_note=untested_note,
        sampling_note=sampling_note,
        predictability_note=predictability_note,
    )


def _score_columns(scores: LabelledScores) -> dict[str, dict[str, str]]:
    """The text of each cell, under the titles of its column and of its row."""
    columns = scores.columns
    intervals = scores.intervals
    trained = _cells(columns.trained, intervals.trained if intervals else None)
    initial = _cells(columns.initial, intervals.initial if intervals else None)
    raw_pixels = _cells(columns.raw_pixels, intervals.raw_pixels if intervals else None)
    return {
        "Trained": trained,
        columns.initial_baseline.title: initial,
        RAW_PIXELS.title: raw_pixels,
    }


def _cells(accuracies: ByMeasure[float], intervals: ByMeasure[Interval] | None) -> dict[str, str]:
    limits = intervals.by_title() if intervals else {}
    return {
        title: with_interval(accuracy, limits.get(title))
        for title, accuracy in accuracies.by_title().items()
    }


def _weakest_classes(scores: ClassScores) -> list[tuple[str, ClassRecall]]:
    tested = {name: score for name, score in scores.per_class.items() if score.interval}
    names = sorted(tested, key=lambda name: tested[name].recall or 0)
    return [(name, tested[name]) for name in names[:_MOST_CLASSES_SHOWN]]


def _charts(rows: Rows, steps: int, is_student: bool) -> list[Chart]:
    titles = _TITLES
    left_out = _NOT_CHARTED
    if is_student:
        titles = titles | _STUDENT_TITLES
        left_out = left_out | {"projector_effective_rank"}
    names = dict.fromkeys(name for row in rows for name in row if name not in left_out)
    charts = []
    for name in names:
        finite_rows = [row for row in rows if name in row and math.isfinite(row[name])]
        if finite_rows:
            title = titles.get(name, name.replace("_", " ").capitalize())
            charts.append(_chart(name, title, finite_rows, steps))
    return charts


def _chart(name: str, title: str, rows: Rows, steps: int) -> Chart:
    lowest = min(row[name] for row in rows)
    highest = max(row[name] for row in rows)
    points = []
    for row in rows:
        y = (highest - row[name]) / (highest - lowest) if highest > lowest else 0.5
        points.append((row["step"] / steps, y))
    return Chart(title=title, points=points, lowest=lowest, highest=highest, last=rows[-1][name])
