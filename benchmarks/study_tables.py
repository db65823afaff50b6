"""Write benchmarks/results/study.md, and the plot of docs/choosing.md, from the stored results.

python benchmarks/study_tables.py
python benchmarks/study_tables.py RESULTS.jsonl     only print the tables of another study
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev

from study import RESULTS, read_results
from study_plan import ORDER_2, ORDER_3, SEEDS, Results, best_options, trials, without_order_3

from homelearn.reports.comparison import plot_comparison

PUBLISHED = RESULTS / "study-quick-6.jsonl"
PAGE = RESULTS / "study.md"
PLOT = Path(__file__).parents[1] / "docs" / "images" / "study.png"
MARK = "<!-- benchmarks/study_tables.py writes all that follows. -->\n"

MEASURES = {"linear_top1": "Linear", "knn_top1": "kNN"}
DATA = {"test": "CIFAR-10", "fashion": "Fashion-MNIST"}
TITLES = {
    "test": "CIFAR-10, tuned, on the test split",
    "repeats": "CIFAR-10, with repeated indices, on the test split",
    "fashion": "Fashion-MNIST, with nothing retuned, on the test split",
    "untuned": "CIFAR-10, untuned, on the test split",
    "conditions": "Other conditions, on validation images",
    "tuning": "Tuning, on validation images",
}


def by_name(results: Results, part: str) -> dict[str, list[dict]]:
    groups = defaultdict(list)
    for row in sorted(results.values(), key=lambda row: row["key"]):
        if row["part"] == part:
            groups[row["name"]].append(row)
    return groups


def with_all_seeds(results: Results, part: str) -> dict[str, list[dict]]:
    scored = {key: row for key, row in results.items() if "diverged" not in row}
    return {name: own for name, own in by_name(scored, part).items() if len(own) == len(SEEDS)}


def summary(values: Sequence[float], form: str = ".1f") -> str:
    """The mean, and the standard deviation over seeds."""
    spread = f" ± {stdev(values):{form.lstrip('+')}}" if len(values) > 1 else ""
    return f"{fmean(values):{form}}{spread}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Nothing, if there are no rows."""
    if rows := list(rows):
        lines = [" | ".join(map(str, row)) for row in [header, ["---"] * len(header), *rows]]
        yield f"## {title}\n\n" + "".join(f"| {line} |\n" for line in lines)


def tables(results: Results) -> Iterator[str]:
    header = ["Data", "Rival", *MEASURES.values()]
    yield from table(f"The lead of {ORDER_3}, seed by seed", header, _leads(results))
    for part, title in TITLES.items():
        groups = by_name(results, part)
        if part == "conditions" and groups:
            groups = _references(results) | groups
        rows = [_score_row(*group) for group in groups.items()]
        yield from table(title, ["Method", "Options", "Seeds", *MEASURES.values()], rows)
    audited = {n: own for n, own in by_name(results, "conditions").items() if "audit" in own[0]}
    columns = [(layer, k) for layer in ("projector", "encoder") for k in ("2", "3", "3, whitened")]
    yield from table(
        "Energy on held-out images, as a multiple of that of independent features",
        ["Method", *(f"{layer.capitalize()}, order {order}" for layer, order in columns)],
        (
            [name, *(summary([s["audit"][a][b] for s in seeds], ".2f") for a, b in columns)]
            for name, seeds in (with_all_seeds(results, "test") | audited).items()
        ),
    )
    waiting = Counter(trial.part for trial in trials(results) if trial.key not in results)
    rows = [[TITLES[part], count] for part, count in waiting.items()]
    yield from table("Not measured", ["Part", "Runs planned so far"], rows)


def _leads(results: Results) -> Iterator[list[str]]:
    for part, data in DATA.items():
        rivals = with_all_seeds(results, part)
        ours = rivals.pop(ORDER_3, [])
        for name, theirs in rivals.items() if ours else ():
            leads = ([a[m] - b[m] for a, b in zip(ours, theirs, strict=True)] for m in MEASURES)
            yield [data, name, *(summary(each, "+z.1f") for each in leads)]


def _references(results: Results) -> dict[str, list[dict]]:
    """The tuning runs that each condition departs from."""
    winner = best_options(results, ORDER_3)
    return {
        f"Unchanged: {name}": seeds
        for name, options in ((ORDER_2, without_order_3(winner)), (ORDER_3, winner))
        for seeds in by_name(results, "tuning").values()
        if seeds[0]["options"] == options
    }


def _score_row(name: str, seeds: list[dict]) -> list[object]:
    options = ", ".join(f"{k} {v}" for k, v in seeds[0]["options"].items() if k != "method")
    if any("diverged" in seed for seed in seeds):
        return [name, options, len(seeds), *["diverged"] * len(MEASURES)]
    return [name, options, len(seeds), *(summary([s[m] for s in seeds]) for m in MEASURES)]


def page(results: Results) -> str:
    prose = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([prose + MARK, *tables(results)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?")
    if other := parser.parse_args().results:
        print(*tables(read_results(other)), sep="\n")
    else:
        results = read_results(PUBLISHED)
        PAGE.write_text(page(results), encoding="utf-8")
        PLOT.write_bytes(plot_comparison(with_all_seeds(results, "test"), MEASURES))
