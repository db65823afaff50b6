"""Random mixtures of independent sources, and the error of a separation."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def _without_kurtosis(rng: np.random.Generator, count: int) -> np.ndarray:
    # A coin of this chance has the kurtosis of a Gaussian, and adding one keeps that.
    return (rng.random(count) < 0.5 - 12**-0.5) + rng.normal(0, 0.25, count)


SUB_GAUSSIAN = {
    "uniform": lambda rng, count: rng.random(count),
    "sine": lambda rng, count: np.sin(rng.uniform(0, 2 * np.pi, count)),
    "two humps": lambda rng, count: rng.choice((-1, 1), count) + rng.normal(0, 0.6, count),
    "triangular": lambda rng, count: rng.triangular(-1, 0, 1, count),
}
SUPER_GAUSSIAN = {
    "Laplace": lambda rng, count: rng.laplace(size=count),
    "Student's t": lambda rng, count: rng.standard_t(5, count),
    "logistic": lambda rng, count: rng.logistic(size=count),
    "sparse": lambda rng, count: rng.normal(size=count) * np.where(rng.random(count) < 0.1, 1, 0.1),
}
SKEWED = {
    "exponential": lambda rng, count: rng.exponential(size=count),
    "gamma": lambda rng, count: rng.gamma(8, size=count),
    "beta": lambda rng, count: rng.beta(2, 5, count),
    "no kurtosis": _without_kurtosis,
}
KINDS = {
    "Sub-Gaussian": SUB_GAUSSIAN,
    "Super-Gaussian": SUPER_GAUSSIAN,
    "Skewed": SKEWED,
    "Mixed": SUB_GAUSSIAN | SUPER_GAUSSIAN | SKEWED,
}


def mixture(draws: list, count: int, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(rows, count) readings, and the matrix that mixed their sources of variance 1."""
    rng = np.random.default_rng([seed, count])
    chosen = np.resize(rng.permutation(len(draws)), count)
    sources = np.column_stack([draws[index](rng, rows) for index in chosen])
    mixing = rng.normal(size=(count, count))
    return (sources - sources.mean(0)) / sources.std(0) @ mixing.T, mixing


def leak(unmixing: np.ndarray, mixing: np.ndarray) -> float:
    """The mean share of a component's amplitude that is of other sources than its own."""
    shares = (unmixing @ mixing) ** 2
    shares /= shares.sum(1, keepdims=True)
    own = shares[linear_sum_assignment(-shares)]
    return float(np.sqrt((1 - own).clip(min=0)).mean())
