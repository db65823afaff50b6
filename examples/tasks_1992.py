"""The tasks of Schmidhuber (1992): how often does each estimator find a factorial code?"""

from itertools import product

import numpy as np

from homelearn.estimators import FactorialCode, PredictabilityMinimization

SEEDS = range(10)
UNEVEN = [1, 2, 2, 4]


def bits(count):
    return np.array(list(product([0.0, 1.0], repeat=count)))


# Each task has its inputs, its number of units, and the published successes in 10 starts.
TASKS = {
    "4 one-hot → 2": (np.eye(4), 2, 8),
    "4 one-hot → 3": (np.eye(4), 3, 7),
    "4 one-hot → 4": (np.eye(4), 4, 5),
    "2 bits → 2": (bits(2), 2, 10),
    "4 bits → 4": (bits(4), 4, 9),
    "16 one-hot → 4": (np.eye(16), 4, 1),
    "32 one-hot → 5": (np.eye(32), 5, None),
    "2 bits, 1:2:2:4 → 2": (bits(2).repeat(UNEVEN, axis=0), 2, 7),
    "2 bits, 1:2:2:4 → 3": (bits(2).repeat(UNEVEN, axis=0), 3, 9),
    "4 one-hot, 1:2:2:4 → 2": (np.eye(4).repeat(UNEVEN, axis=0), 2, None),
}


def is_solved(inputs, codes):
    """Binary within 0.05, one code an input, and each code as frequent as its bits imply."""
    rounded = codes > 0.5
    distinct, counts = np.unique(rounded, axis=0, return_counts=True)
    implied = np.where(distinct, rounded.mean(0), 1 - rounded.mean(0)).prod(1)
    return bool(
        np.abs(codes - rounded).max() <= 0.05
        and len(distinct) == len(np.unique(inputs, axis=0))
        and np.allclose(counts / len(codes), implied)
    )


def successes(estimator, inputs, units, **options):
    fits = (estimator(units, random_state=seed, **options) for seed in SEEDS)
    return sum(is_solved(inputs, fit.fit_transform(inputs)) for fit in fits)


if __name__ == "__main__":
    print("| Task | 1992 | PM, one start | PM | FactorialCode, one start | FactorialCode |")
    print("|---|---|---|---|---|---|")
    for name, (inputs, units, published) in TASKS.items():
        counts = [
            successes(estimator, inputs, units, n_init=starts)
            for estimator in (PredictabilityMinimization, FactorialCode)
            for starts in (1, "auto")
        ]
        print("|", " | ".join(map(str, [name, published or "", *counts])), "|", flush=True)
