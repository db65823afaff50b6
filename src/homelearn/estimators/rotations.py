"""Rotations of white (K, N) signals that make each as far from a Gaussian as it can be."""

from collections.abc import Callable

import numpy as np

from homelearn.estimators.sphering import Floats

# Of the squared cumulants of orders 3 and 4 in the Edgeworth expansion of mutual information.
THIRD_WEIGHT = 1 / 12
FOURTH_WEIGHT = 1 / 48
# Of the squared means of y·exp(−y²/2) and exp(−y²/2) in Hyvärinen's (1998) negentropy.
_ODD_WEIGHT = 36 / (8 * 3**0.5 - 9)
_EVEN_WEIGHT = 24 / (16 * 3**0.5 - 27)
_TOLERANCE = 1e-5
_MOST_STEPS = 50

Slopes = Callable[[Floats], tuple[Floats, Floats]]
"""From signals to a contrast's derivative at each sample, and its mean second one for each."""


def least_energy_rotation(signals: Floats, rng: np.random.RandomState) -> Floats:
    """That with the least energy of orders 3 and 4, with repeated indices.

    No rotation changes the sum of all squared cumulants. So those with mixed indices are least
    where each signal's own are greatest, and a step costs O(N·K²), with no pair of samples.
    """
    start = _nearest_rotation(rng.normal(size=(len(signals), len(signals))))
    return _fixed_point(signals, start, _of_cumulants)


def most_negentropy_rotation(signals: Floats, start: Floats) -> Floats:
    """Among few rows, fourth powers find a direction for each large sample. Bounded ones do not."""
    return _fixed_point(signals, start, _of_negentropy)


def negentropies(signals: Floats) -> Floats:
    _, odd, even = _bounded_moments(signals)
    values: Floats = _ODD_WEIGHT * odd**2 + _EVEN_WEIGHT * even**2
    return values[:, 0]


def _nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    rotation: Floats = left @ right
    return rotation


def _fixed_point(signals: Floats, rotation: Floats, slopes: Slopes) -> Floats:
    last_change = 0.0
    for _ in range(_MOST_STEPS):
        first, second = slopes(rotation.astype(np.float32) @ signals)
        gradient = first @ signals.T / signals.shape[1] - second * rotation
        previous, rotation = rotation, _nearest_rotation(gradient)
        change = 1 - np.abs(np.vecdot(previous, rotation)).min()
        # Steps are small near a saddle too, but there they grow.
        if change < min(last_change, _TOLERANCE):
            break
        last_change = change
    return rotation


def _of_cumulants(y: Floats) -> tuple[Floats, Floats]:
    squares = y * y
    skewness = _mean_product(squares, y)
    kurtosis = _mean_product(squares, squares) - 3
    y *= 4 * FOURTH_WEIGHT * kurtosis
    y += 3 * THIRD_WEIGHT * skewness
    y *= squares
    return y, 12 * FOURTH_WEIGHT * kurtosis


def _of_negentropy(y: Floats) -> tuple[Floats, Floats]:
    bell, odd, even = _bounded_moments(y)
    of_odd = _ODD_WEIGHT * odd
    of_even = _EVEN_WEIGHT * even
    wave = y * bell
    hat = bell - y * wave
    second = -of_odd * (_mean_product(y, hat) + 2 * odd) - of_even * hat.mean(1, keepdims=True)
    return of_odd * hat - of_even * wave, second


def _bounded_moments(y: Floats) -> tuple[Floats, Floats, Floats]:
    """exp(−y²/2), and by how much the means of y times it, and of it, differ from a Gaussian's."""
    bell = np.exp(y * y * -0.5)
    return bell, _mean_product(y, bell), bell.mean(1, keepdims=True) - 0.5**0.5


def _mean_product(a: Floats, b: Floats) -> Floats:
    means: Floats = np.vecdot(a, b)[:, None] / a.shape[1]
    return means
