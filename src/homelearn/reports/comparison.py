"""The plot of a comparison: a panel for each measure, and a dot for each seed."""

import io
from collections.abc import Mapping, Sequence
from statistics import fmean


def plot_comparison(
    results: Mapping[str, Sequence[Mapping[str, float]]], measures: Mapping[str, str]
) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(measures), 1.2 + 0.35 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for panel, (measure, title) in zip(panels, measures.items(), strict=True):
        for index, seeds in enumerate(results.values()):
            values = [result[measure] for result in seeds]
            if values:
                panel.plot(values, [index] * len(values), "o", color="#0072b2", alpha=0.5)
                panel.plot(fmean(values), index, "|", color="black", markersize=14)
        panel.set_title(title)
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].set_ylim(len(results) - 0.5, -0.5)
    figure.supxlabel("Dots are seeds, and bars are their means", fontsize="small")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return png.getvalue()
