"""The plot of a comparison: a panel for each measure, and a dot for each seed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from homelearn.core.files import replacing


def plot_comparison(
    path: Path, results: Mapping[str, Sequence[Mapping[str, float]]], measures: Mapping[str, str]
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(measures), 1.2 + 0.35 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for panel, (measure, title) in zip(panels, measures.items(), strict=True):
        for place, seeds in enumerate(results.values()):
            if values := [result[measure] for result in seeds]:
                panel.plot(values, [place] * len(values), "o", color="#0072b2", alpha=0.5)
                panel.plot(fmean(values), place, "|", color="black", markersize=14)
        panel.set_title(title)
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].set_ylim(len(results) - 0.5, -0.5)
    figure.supxlabel("Dots are seeds, and bars are their means", fontsize="small")
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=130)
