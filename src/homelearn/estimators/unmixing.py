"""The unmixing matrix of greatest likelihood, from one that is near it."""

from typing import NamedTuple

import numpy as np

from homelearn.estimators.score_functions import fitted_scores
from homelearn.estimators.sphering import Floats

_LEAST_CURVATURE = 0.01
_LONGEST_MOVE = 0.3
_RECOVERY = 1.2
# Independent sources need only a few steps. For others the Hessian is wrong, and momentum helps.
_PLAIN_STEPS = 8
_MOMENTUM = 0.8
# Discrete sources have no standard error to speak of.
_SHORTEST_MOVE = 1e-4


class Unmixing(NamedTuple):
    matrix: Floats
    iterations: int
    has_converged: bool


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
        if rate**2 * squared_errors <= tolerance**2 or np.abs(move).max() < _SHORTEST_MOVE:
            return Unmixing(matrix, iteration, True)
    return Unmixing(matrix, most_iterations, False)


def _newton_step(gradient: Floats, information: Floats) -> Floats:
    """For independent signals, the Hessian has one block [[I_i, 1], [1, I_j]] for each pair."""
    curvature = np.maximum(information, 1) + _LEAST_CURVATURE
    step: Floats = (curvature * gradient - gradient.T) / (np.outer(curvature, curvature) - 1)
    return step
