"""`IndependentComponents` beside scikit-learn's FastICA and Picard: their errors and their times.

python benchmarks/separation.py [--parts sources wild scarce large]
"""

import argparse
import time
import warnings
from collections import defaultdict

import numpy as np
import torch
from mixtures import KINDS, leak, mixture
from picard import picard
from sklearn.decomposition import FastICA
from timing import hardware

from homelearn.estimators import IndependentComponents

# For each count of sources, the rows and the number of mixtures.
SIZES = {
    2: (2000, 40),
    4: (2000, 20),
    8: (5000, 8),
    16: (5000, 4),
    32: (10_000, 2),
    64: (20_000, 1),
}
# The settings were chosen on mixtures whose seeds are 100 or more.
SEEDS = range(100)


def by_picard(rows: np.ndarray, **options: object) -> np.ndarray:
    whitening, unmixing, _ = picard(rows.T, random_state=0, **options)
    return unmixing @ whitening


METHODS = {
    "Ours": lambda rows: IndependentComponents(random_state=0).fit(rows).components_,
    "The energy alone": lambda rows: (
        IndependentComponents(None, 0, refine=False).fit(rows).components_
    ),
    "FastICA": lambda rows: FastICA(random_state=0).fit(rows).components_,
    "Picard": by_picard,
    "Picard, not orthogonal": lambda rows: by_picard(rows, ortho=False, extended=True),
}


def measured(mixtures: list[tuple[np.ndarray, np.ndarray]], names: list[str]) -> np.ndarray:
    """(methods, 2): the mean leak and the mean seconds. The methods take turns."""
    found = defaultdict(list)
    for rows, mixing in mixtures:
        for name in names:
            began = time.perf_counter()
            unmixing = METHODS[name](rows)
            seconds = time.perf_counter() - began
            found[name].append([leak(unmixing, mixing), seconds])
    return np.array([np.mean(found[name], 0) for name in names])


def print_table(title: str, names: list[str], results: dict[str, np.ndarray]) -> None:
    """Each result is (cases, methods, 2)."""
    header = [title, *names, "Our time, of FastICA's", "At worst"]
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, cases in results.items():
        leaks = [f"{100 * value:.1f}" for value in cases[:, :, 0].mean(0)]
        ratios = cases[:, 0, 1] / cases[:, names.index("FastICA"), 1]
        print(f"| {name} | {' | '.join(leaks)} | {ratios.mean():.2f} | {ratios.max():.2f} |")


def drawn(kind: str, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    rows, mixtures = SIZES[count]
    return [mixture(list(KINDS[kind].values()), count, rows, seed) for seed in SEEDS[:mixtures]]


def sources() -> None:
    names = list(METHODS)
    cases = np.array([[measured(drawn(kind, count), names) for count in SIZES] for kind in KINDS])
    results = dict(zip(KINDS, cases, strict=True))
    results |= {f"{count} sources": cases[:, index] for index, count in enumerate(SIZES)}
    print_table("Leak, %", names, results | {"All": np.concatenate(cases)})
    alike = {
        kind: measured([mixture([draw], 4, 2000, seed) for seed in SEEDS[:20]], names)[None]
        for kind, draw in KINDS["Mixed"].items()
    }
    print_table("Four sources of one kind", names, alike)


def wild() -> None:
    names = ["Ours", "FastICA", "Picard"]
    results = {}
    for share, size in ((0.001, 30), (0.01, 5), (0.01, 30), (0.04, 30), (0.1, 30)):
        mixtures = drawn("Mixed", 8)
        rng = np.random.default_rng(0)
        for rows, _ in mixtures:
            spoilt = rows[: round(share * len(rows))]
            spoilt += size * rows.std(0) * rng.normal(size=spoilt.shape)
        results[f"{share:.1%}, {size} times as large"] = measured(mixtures, names)[None]
    print_table("Wild rows among 8 mixed sources", names, results)


def scarce() -> None:
    names = ["Ours", "FastICA"]
    results = {
        f"{kind}, {rows:,} rows": measured(
            [mixture(list(KINDS[kind].values()), 32, rows, seed) for seed in SEEDS[:3]], names
        )[None]
        for kind in ("Sub-Gaussian", "Mixed")
        for rows in (1000, 2000)
    }
    print_table("Few rows for 32 sources", names, results)


def large() -> None:
    names = ["Ours", "FastICA"]
    results = {}
    for count in (8, 32):
        result = measured([mixture(list(KINDS["Super-Gaussian"].values()), count, 10**6, 0)], names)
        results[f"{count} sources, in {result[0, 1]:.1f} s"] = result[None]
    print_table("A million rows, super-Gaussian", names, results)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sources, wild, scarce, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    # The peers do not converge on skewed sources, and say so each time.
    warnings.simplefilter("ignore")
    print(hardware(torch.device("cpu")))
    for part in parser.parse_args().parts:
        parts[part]()
