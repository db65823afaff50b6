"""`compare`: several methods and seeds on the same data, views and budget."""

import csv
import io
import json
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from homelearn.commands.evaluating import evaluate, labelled_split
from homelearn.config.option import seconds
from homelearn.core.files import PathLike, write_whole
from homelearn.core.ledger import write_aside
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Result
from homelearn.core.text import printable
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError, is_shared
from homelearn.fitting.continuing import check_same_settings
from homelearn.fitting.lifecycle import fit_run
from homelearn.reports.comparison import plot_comparison
from homelearn.runs.folder import Run
from homelearn.settings.choices import Choices, checked, read_config
from homelearn.settings.sections import OPTIONS, foreign_options
from homelearn.training.hardware import Hardware, claim

MEASURES = {
    "knn_top1": "kNN",
    "linear_top1": "Linear",
    "effective_rank": "Effective rank",
    "seconds": "Seconds",
}

Measures = dict[str, float]


class Comparison(Result):
    results: dict[str, list[Measures]]
    """For each method, the measures of its seeds that have finished."""
    failures: dict[str, str]
    unfinished: int

    def summary(self, method: str, measure: str) -> tuple[float | None, float | None]:
        """The mean, and the standard deviation over seeds."""
        values = [result[measure] for result in self.results[method]]
        return (
            round(statistics.fmean(values), 2) if values else None,
            round(statistics.stdev(values), 2) if len(values) > 1 else None,
        )

    def blocks(self) -> Blocks:
        def cell(method: str, measure: str) -> str:
            numbers = [f"{n:.1f}" for n in self.summary(method, measure) if n is not None]
            return " ± ".join(numbers) or "-"

        rows = [[k, len(v), *(cell(k, m) for m in MEASURES)] for k, v in self.results.items()]
        failures = [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        return [[["Method", "Seeds", *MEASURES.values()], *rows], *failures]


def compare(
    data: object,
    out: PathLike,
    methods: Sequence[str],
    seeds: int = 3,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> Comparison:
    """Train and score each method with `train`'s options, each run in a folder of `out`.

    The same call again goes on where this one stopped. A failed run is named in the result.
    """
    listed = [methods] if isinstance(methods, str) else methods
    results: dict[str, list[Measures]] = {OPTIONS["method"].checked(name): [] for name in listed}
    table = TableOptions.taken_from(options)
    given = (read_config(Path(config)) if config else {}) | checked(options)
    plans = _plans(Path(out), list(results), seeds, given)
    failures = {}
    _, shared = plans[0]
    runtime = shared.runtime
    deadline = time.monotonic() + seconds(runtime.max_time)
    with claim(runtime.device) as hardware:
        source = open_source(data, shared.data.tile, shared.data.axes, table=table)
        labelled_split(source)
        for run, choices in plans:
            (is_late,) = hardware.ranks.anyone([time.monotonic() >= deadline], hardware.device)
            if is_late and not (run.path / "scores.json").exists():
                continue
            try:
                result = _finish(run, source, choices, hardware, deadline)
            except (HomelearnError, RuntimeError, MemoryError) as error:
                if hardware.ranks.count > 1 and not is_shared(error):
                    # The others are still in that run, and would wait for this one.
                    raise
                failures[run.path.name] = printable(error)
                log.warning(f"{run.path.name} failed: {printable(error)}")
                continue
            if result:
                results[choices.run.method].append(result)
        unfinished = len(plans) - len(failures) - sum(map(len, results.values()))
        comparison = Comparison(results=results, failures=failures, unfinished=unfinished)
        hardware.ranks.from_first(lambda: _write(Path(out), comparison))
    return comparison


def _plans(
    out: Path, methods: Sequence[str], seeds: int, given: dict[str, Any]
) -> list[tuple[Run, Choices]]:
    """Seed by seed, so that a comparison that is cut short still has every method."""
    if seeds < 1 or not methods:
        raise HomelearnError("A comparison needs 1 or more of --methods and of --seeds.")
    useless = sorted(set(given).intersection(*map(foreign_options, methods)))
    if useless:
        raise HomelearnError(f"{OPTIONS[useless[0]].flag} applies to none of these methods.")
    plans = []
    for seed in range(given.get("seed", 0), given.get("seed", 0) + seeds):
        for method in methods:
            # Multi-crop would give some methods more views than the others.
            shared = {"small_views": 0, **given, "method": method, "seed": seed}
            choices = Choices({k: v for k, v in shared.items() if k not in foreign_options(method)})
            run = Run(out / f"{method}-seed{seed}")
            if run.has_progress:
                check_same_settings(run, choices)
            plans.append((run, choices))
    return plans


def _finish(
    run: Run, source: Source, choices: Choices, hardware: Hardware, deadline: float
) -> Measures | None:
    file = run.path / "scores.json"
    state = source.fingerprint()

    def stored() -> Measures | None:
        # Images in memory have no stamp that would show a change.
        with suppress(FileNotFoundError, ValueError):
            content = json.loads(file.read_bytes()) if source.files else {}
            result: Measures | None = content["result"] if content.get("data") == state else None
            return result
        return None

    def scored() -> Measures | None:
        if not run.is_finished:
            return None
        scores = evaluate(run, source, baselines=False, device=choices.runtime.device).to_dict()
        scores["seconds"] = max((row["seconds"] for row in run.metrics()), default=0.0)
        result = {measure: scores[measure] for measure in MEASURES}
        write_whole(file, json.dumps({"data": state, "result": result}))
        return result

    earlier = hardware.ranks.from_first(stored)
    if earlier:
        return earlier
    fit_run(run, source, choices, hardware, deadline)
    return hardware.ranks.from_first(scored)


def _write(out: Path, comparison: Comparison) -> None:
    header = ["method", "seeds", *(f"{m}_{part}" for m in MEASURES for part in ("mean", "std"))]
    rows = [
        [method, len(results), *(n for m in MEASURES for n in comparison.summary(method, m))]
        for method, results in comparison.results.items()
    ]
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    table = write_aside(out / "results.csv", text.getvalue().encode())
    plot = write_aside(out / "results.png", plot_comparison(comparison.results, MEASURES))
    log.info(f"Wrote {table.name} and {plot.name} in {out}")
    if comparison.unfinished:
        log.warning(f"{comparison.unfinished} runs are unfinished. Run it again to continue.")
