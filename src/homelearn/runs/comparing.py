"""`compare`: several methods and seeds on the same data, views and budget."""

import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from homelearn.data.opening import open_source
from homelearn.data.source import Source
from homelearn.errors import HomelearnError
from homelearn.files import write_whole
from homelearn.option_values import OPTIONS, Values, seconds
from homelearn.options import MethodName, SittingOptions
from homelearn.report.comparison import plot_comparison
from homelearn.runs.continuing import check_same_settings
from homelearn.runs.defaults import foreign_options, with_recipe
from homelearn.runs.evaluating import evaluate, labelled_split
from homelearn.runs.folder import Run
from homelearn.runs.training import gather_options, train_on
from homelearn.spreadsheets import write_csv
from homelearn.terminal import printable, say
from homelearn.training.hardware import Hardware, claim

MEASURES = {
    "knn_top1": "kNN",
    "linear_top1": "Linear",
    "effective_rank": "Effective rank",
    "seconds": "Seconds",
}

Result = dict[str, float]


@dataclass(frozen=True)
class Comparison:
    results: dict[str, list[Result]]
    """For each method, the results of its seeds that have finished."""
    failures: dict[str, str]
    unfinished: int

    def summary(self, method: str, measure: str) -> tuple[float | None, float | None]:
        """The mean, and the standard deviation over seeds."""
        values = [result[measure] for result in self.results[method]]
        return (
            round(statistics.fmean(values), 2) if values else None,
            round(statistics.stdev(values), 2) if len(values) > 1 else None,
        )


def compare(
    data: Path,
    out: Path,
    methods: Sequence[MethodName],
    seeds: int = 3,
    config: Path | None = None,
    **options: Any,
) -> Comparison:
    """Each run has a folder in `out`. The same call again goes on where this one stopped."""
    given, sitting = gather_options(config, options)
    deadline = time.monotonic() + seconds(sitting.max_time)
    methods = list(dict.fromkeys(methods))
    plans = _plans(out, methods, seeds, given)
    results: dict[str, list[Result]] = {method: [] for method in methods}
    failures: dict[str, str] = {}
    with claim(sitting.device) as hardware:
        source = open_source(data)
        labelled_split(source)
        for run, chosen in plans:
            is_scored = (run.path / "scores.json").exists()
            if (
                hardware.ranks.anyone([time.monotonic() >= deadline], hardware.device)[0]
                and not is_scored
            ):
                continue
            try:
                result = _finish(hardware, source, run, chosen, sitting, deadline)
            except (HomelearnError, RuntimeError, MemoryError) as error:
                failures[run.path.name] = printable(error)
                say(f"{run.path.name} failed: {printable(error)}")
            else:
                results[chosen["method"]] += [result] if result else []
        unfinished = len(plans) - len(failures) - sum(map(len, results.values()))
        comparison = Comparison(results, failures, unfinished)
        hardware.ranks.from_first(lambda: _write(out, comparison))
    return comparison


def _plans(
    out: Path, methods: Sequence[MethodName], seeds: int, given: Values
) -> list[tuple[Run, Values]]:
    """Seed by seed, so that a comparison that is cut short still has every method."""
    if seeds < 1:
        raise HomelearnError("--seeds must be 1 or more.")
    if useless := sorted(set(given).intersection(*map(foreign_options, methods))):
        raise HomelearnError(f"{OPTIONS[useless[0]].flag} applies to none of these methods.")
    plans = []
    for seed in range(given.get("seed", 0), given.get("seed", 0) + seeds):
        for method in methods:
            # Multi-crop would give some methods more views than the others.
            shared = {"small_views": 0, **given, "method": method, "seed": seed}
            chosen = {k: v for k, v in shared.items() if k not in foreign_options(method)}
            with_recipe(chosen)
            run = Run(out / f"{method}-seed{seed}")
            if run.has_progress:
                check_same_settings(run, run.manifest(), chosen)
            plans.append((run, chosen))
    return plans


def _finish(
    hardware: Hardware,
    source: Source,
    run: Run,
    chosen: Values,
    sitting: SittingOptions,
    deadline: float,
) -> Result | None:
    file, state = run.path / "scores.json", source.fingerprint()

    def stored() -> Result | None:
        content = json.loads(file.read_bytes()) if file.exists() else {}
        result: Result | None = content["result"] if content.get("data") == state else None
        return result

    def scored() -> Result | None:
        if not run.is_finished:
            return None
        scores = evaluate(run, source, baselines=False, device=sitting.device)
        scores["seconds"] = max((row["seconds"] for row in run.metrics()), default=0.0)
        result = {measure: scores[measure] for measure in MEASURES}
        write_whole(file, json.dumps({"data": state, "result": result}))
        return result

    if result := hardware.ranks.from_first(stored):
        return result
    train_on(hardware, source, run, chosen, sitting, deadline)
    return hardware.ranks.from_first(scored)


def _write(out: Path, comparison: Comparison) -> None:
    header = ["method", "seeds", *(f"{m}_{part}" for m in MEASURES for part in ("mean", "std"))]
    rows = [
        [method, len(results), *(n for m in MEASURES for n in comparison.summary(method, m))]
        for method, results in comparison.results.items()
    ]
    write_csv(out / "results.csv", header, rows)
    plot_comparison(out / "results.png", comparison.results, MEASURES)
