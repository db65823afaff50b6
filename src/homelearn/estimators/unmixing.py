"""From whitened signals to independent ones: by the energy with repeats, then by likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from homelearn.estimators.score_functions import fitted_scores
from homelearn.estimators.sphering import Floats

# Of the squared cumulants of orders 3 and 4 in the Edgeworth expansion of mutual information.
THIRD_WEIGHT = 1 / 12
FOURTH_WEIGHT = 1 / 48
_ROTATION_TOLERANCE = 1e-5
_MOST_ROTATIONS = 50
_LEAST_CURVATURE = 0.01
_LONGEST_MOVE = 0.3
_RECOVERY = 1.2
# Independent sources need only a few steps. For others the Hessian is wrong, and momentum helps.
_PLAIN_STEPS = 8
_MOMENTUM = 0.8
# For each entry of a matrix, in squared standard errors. Chance gives 1, but the fitted densities
# flatter the matrix that they were fitted with.
_MOST_SQUARED_ERRORS = 20


class Unmixing(NamedTuple):
    matrix: Floats
    information: Floats
    """The Fisher information of each signal that it gives."""
    iterations: int
    has_converged: bool


def least_energy_rotation(signals: Floats, rng: np.random.RandomState) -> Floats:
    """The rotation of white (K, N) `signals` with the least energy of orders 3 and 4.

    No rotation changes the sum of all squared cumulants. So those with mixed indices are least
    where each signal's own are greatest, and a step costs O(N·K²), with no pair of samples.
    """
    count, samples = signals.shape
    rotation = _nearest_rotation(rng.normal(size=(count, count)))
    last_change = 0.0
    for _ in range(_MOST_ROTATIONS):
        y = rotation.astype(np.float32) @ signals
        squares = y * y
        skewness = np.vecdot(squares, y)[:, None] / samples
        kurtosis = np.vecdot(squares, squares)[:, None] / samples - 3
        # The derivative of THIRD_WEIGHT·skewness² + FOURTH_WEIGHT·kurtosis², in place.
        y *= 8 * FOURTH_WEIGHT * kurtosis
        y += 6 * THIRD_WEIGHT * skewness
        y *= squares
        gradient = y @ signals.T / samples - 24 * FOURTH_WEIGHT * kurtosis * rotation
        previous, rotation = rotation, _nearest_rotation(gradient)
        change = 1 - np.abs(np.vecdot(previous, rotation)).min()
        # Steps are small near a saddle too, but there they grow.
        if change < min(last_change, _ROTATION_TOLERANCE):
            break
        last_change = change
    return rotation


def _nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    rotation: Floats = left @ right
    return rotation


def most_likely(signals: Floats, start: Floats, most_iterations: int, tolerance: float) -> Unmixing:
    """Newton's method on the likelihood, with each signal's density fitted anew at each step.

    It ends when a step is under `tolerance` standard errors of the estimate.
    """
    count, samples = signals.shape
    matrix = start
    rate = 1.0
    move: Floats = np.zeros((count, count))
    for iteration in range(1, most_iterations + 1):
        y = matrix.astype(np.float32) @ signals
        scores, information = fitted_scores(y)
        gradient = (scores @ y.T).astype(np.float64) / samples
        np.fill_diagonal(gradient, 0)
        step = _newton_step(gradient, information)
        if np.vdot(gradient, move) < 0:
            # The last move has overshot.
            rate /= 2
            move = rate * step
        else:
            rate = min(1.0, rate * _RECOVERY)
            momentum = _MOMENTUM if iteration > _PLAIN_STEPS else 0
            move = rate * step + momentum * move
        move *= _LONGEST_MOVE / max(float(np.abs(move).max()), _LONGEST_MOVE)
        matrix = matrix - move @ matrix
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        squared_errors = samples * np.vecdot(step, gradient).max() / count
        if rate**2 * squared_errors <= tolerance**2:
            return Unmixing(matrix, information, iteration, True)
    return Unmixing(matrix, information, most_iterations, False)


def _newton_step(gradient: Floats, information: Floats) -> Floats:
    """For independent signals, the Hessian has one block [[I_i, 1], [1, I_j]] for each pair."""
    curvature = np.maximum(information, 1) + _LEAST_CURVATURE
    step: Floats = (curvature * gradient - gradient.T) / (np.outer(curvature, curvature) - 1)
    return step


def is_within_error(found: Unmixing, other: Floats, samples: int) -> bool:
    """Wald's test of another matrix for the same signals, whatever its rows' order and lengths."""
    mixed = other @ np.linalg.inv(found.matrix)
    mixed /= np.linalg.norm(mixed, axis=1, keepdims=True)
    _, order = linear_sum_assignment(-(mixed.T**2))
    mixed = mixed[order]
    errors = mixed * np.sign(mixed.diagonal())[:, None]
    np.fill_diagonal(errors, 0)
    statistic = samples * np.vdot(errors, found.information[:, None] * errors + errors.T)
    return bool(statistic <= _MOST_SQUARED_ERRORS * errors.size)
